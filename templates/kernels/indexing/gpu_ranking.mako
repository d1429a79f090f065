## A stable sort of a few `keys` and `order`, which each have two halves of ENTRIES. An entry's place
## is the number that belong before it: first in its own tile, and then in all of them.
#define ENTRIES ${k.entries}
#define TILE ${k.tile}
## Where the sorted tiles go: the other half if there is only one, and else past it.
#define RANKED ${k.ranked}
## A group takes OWNED neighbouring entries, and a TEAM of threads counts for each.
#define TEAM ${k.team}
#define OWNED (GROUP_SIZE / TEAM)

// Sorts each tile. Each entry counts those that belong before it.
kernel rank()
{
    shared index_t tile_keys[${k.capacity}];
    shared int ranks[OWNED];
    const int thread = local_id, own = thread % OWNED, member = thread / OWNED;
    const index_t i = group_id * OWNED + own;
    const index_t begin = ${k.tiles == 1} ? 0 : group_id * OWNED / TILE * TILE;
    const int size = min(ENTRIES - begin, TILE), place = i - begin;
    const index_t own_order = i < ENTRIES ? order[i] : 0;
    #pragma unroll
    for (int n = 0; n < ceil_div(${k.capacity}, GROUP_SIZE); ++n) {
        if (n * GROUP_SIZE + thread < size) {
            tile_keys[n * GROUP_SIZE + thread] = keys[begin + n * GROUP_SIZE + thread];
        }
    }
    if (thread < OWNED) {
        ranks[thread] = 0;
    }
    barrier();

    // An equal key belongs before it only if it comes earlier.
    const index_t key = tile_keys[min(place, size - 1)];
    int before = 0, other = member;
    #pragma unroll 8
    for (; other < min(place, size); other += TEAM) {
        before += tile_keys[other] <= key;
    }
    #pragma unroll 8
    for (; other < size; other += TEAM) {
        before += tile_keys[other] < key;
    }
    atomic_add(&ranks[own], before);
    barrier();
    if (i < ENTRIES && member == 0) {
        keys[RANKED + begin + ranks[own]] = key;
        order[RANKED + begin + ranks[own]] = own_order;
    }
}

// Merges the sorted tiles into the other half. Each entry searches all the other tiles.
kernel merge()
{
    shared int ranks[OWNED];
    const int thread = local_id, own = thread % OWNED, member = thread / OWNED;
    const index_t i = group_id * OWNED + own, last = min(i, ENTRIES - 1);
    const index_t key = keys[RANKED + last], own_order = order[RANKED + last];
    const index_t own_tile = i / ${k.merged_tile};
    if (thread < OWNED) {
        ranks[thread] = i % ${k.merged_tile};
    }
    barrier();

    const int depth = 4;  // searches whose loads are in flight together
    int before = 0;
    for (int first = member; first < ${k.tiles}; first += TEAM * depth) {
        int passed[depth] = {0};
        #pragma unroll
        for (int step = ${k.merged_tile}; step > 0; step /= 2) {
            #pragma unroll
            for (int n = 0; n < depth; ++n) {
                // The last two turns both step by one, so that a whole tile can be passed.
                const int tile = first + n * TEAM, further = passed[n] + max(step / 2, 1);
                const index_t other = tile * ${k.merged_tile} + further - 1;
                const index_t found = keys[RANKED + min(other, ENTRIES - 1)];
                if (other < ENTRIES && found - (tile < own_tile) < key) {
                    passed[n] = further;
                }
            }
        }
        #pragma unroll
        for (int n = 0; n < depth; ++n) {
            before += first + n * TEAM == own_tile ? 0 : passed[n];
        }
    }
    atomic_add(&ranks[own], before);
    barrier();
    if (i < ENTRIES && member == 0) {
        keys[ENTRIES + ranks[own]] = key;
        order[ENTRIES + ranks[own]] = own_order;
    }
}
