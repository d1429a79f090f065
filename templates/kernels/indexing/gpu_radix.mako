## A stable sort of many `keys` and `order`, which each have two halves of ENTRIES. It takes a pass
## of `tally`, `scan` and `place` for each digit: the key's byte at SHIFT.
#define ENTRIES ${k.entries}
#define SHIFT ${k.shift}
## Where the half that a pass reads starts.
#define SOURCE ${k.source}
## A group takes a tile of entries, STEPS of them to each thread.
#define STEPS ${k.steps}

// Counts each digit in each tile.
kernel tally()
{
    shared int tallies[256];
    const int thread = local_id;
    const index_t tile = group_id;
    index_t own_keys[STEPS];
    #pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        const index_t i = (tile * STEPS + step) * GROUP_SIZE + thread;
        own_keys[step] = i < ENTRIES ? keys[SOURCE + i] : -1;
    }
    for (int digit = thread; digit < 256; digit += GROUP_SIZE) {
        tallies[digit] = 0;
    }
    barrier();
    #pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        if (own_keys[step] >= 0) {
            const int digit = own_keys[step] >> SHIFT & 255;
            atomic_add(&tallies[digit], 1);
        }
    }
    barrier();
    for (int digit = thread; digit < 256; digit += GROUP_SIZE) {
        counts[tile * 256 + digit] = tallies[digit];
    }
}

// Turns a few digits' counts into the number in all earlier tiles. A thread has a stretch of tiles.
kernel scan()
{
    shared index_t stretches[GROUP_SIZE];
    const int digits = ${k.digits};
    const int thread = local_id, digit = group_id * digits + thread % digits;
    const index_t begin = thread / digits * ${k.stretch}, end = min(begin + ${k.stretch}, ${k.tiles});
    index_t total = 0;
    #pragma unroll 16
    for (index_t tile = begin; tile < end; ++tile) {
        total += counts[tile * 256 + digit];
    }
    stretches[thread] = total;
    barrier();

    index_t earlier = 0;
    for (int other = thread % digits; other < thread; other += digits) {
        earlier += stretches[other];
    }
    #pragma unroll 16
    for (index_t tile = begin; tile < end; ++tile) {
        earlier_counts[tile * 256 + digit] = earlier;
        earlier += counts[tile * 256 + digit];
    }
    if (thread >= GROUP_SIZE - digits) {
        sums[digit] = earlier;
    }
}

// Moves a tile's entries to the other half, keeping equal digits in order.
kernel place()
{
    const int words = GROUP_SIZE / 32;
    shared index_t totals[256], sixteens[16];  // of the entries with each digit, and each 16 digits
    shared index_t slots[256];  // where each digit's next entry goes
    shared uint32_t holders[words][256];  // a bit for each thread that holds the digit
    const int thread = local_id;
    const index_t tile = group_id;
    index_t own_keys[STEPS], own_order[STEPS];
    #pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        const index_t i = (tile * STEPS + step) * GROUP_SIZE + thread;
        own_keys[step] = i < ENTRIES ? keys[SOURCE + i] : -1;
        own_order[step] = i < ENTRIES ? order[SOURCE + i] : 0;
    }
    for (int digit = thread; digit < 256; digit += GROUP_SIZE) {
        totals[digit] = sums[digit];
        slots[digit] = ENTRIES - SOURCE + earlier_counts[tile * 256 + digit];
        for (int word = 0; word < words; ++word) {
            holders[word][digit] = 0;
        }
    }
    barrier();

    // Each digit's entries follow those of all smaller digits.
    if (thread < 16) {
        index_t total = 0;
        for (int n = 0; n < 16; ++n) {
            total += totals[thread * 16 + n];
        }
        sixteens[thread] = total;
    }
    barrier();
    for (int digit = thread; digit < 256; digit += GROUP_SIZE) {
        index_t smaller = 0;
        for (int n = 0; n < 15; ++n) {
            smaller += (n < digit / 16 ? sixteens[n] : 0) + (n < digit % 16 ? totals[digit / 16 * 16 + n] : 0);
        }
        slots[digit] += smaller;
    }

    const uint32_t bit = 1u << thread % 32;
    #pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        const bool exists = own_keys[step] >= 0;
        const int own = own_keys[step] >> SHIFT & 255;
        if (exists) {
            atomic_or(&holders[thread / 32][own], bit);
        }
        barrier();
        if (exists) {
            index_t slot = slots[own] + popcount(holders[thread / 32][own] & (bit - 1));
            for (int word = 0; word < thread / 32; ++word) {
                slot += popcount(holders[word][own]);
            }
            keys[slot] = own_keys[step];
            order[slot] = own_order[step];
        }
        barrier();
        for (int digit = thread; digit < 256; digit += GROUP_SIZE) {
            int placed = 0;
            for (int word = 0; word < words; ++word) {
                placed += popcount(holders[word][digit]);
                holders[word][digit] = 0;
            }
            slots[digit] += placed;
        }
        barrier();
    }
}
