## The scatters that apply their updates atomically: to the output itself, or else to tables of
## every cell's `totals` and `hits`, between `seed` and `finish`.
#include "gpu.mako"
#include "indexing/gpu_scatter.mako"
#include "indexing/gpu_encodings.mako"

#define HAS_TABLES ${bool(k.tables)}
## Whether each total is followed by its count, as a float, so that one request reaches both.
#define IS_PAIRED ${k.is_paired}
#define CELLS ${k.p.cells}
## A slot is a cell's place in one of the tiers, which lie one after the other.
#define SLOTS (CELLS * TIERS)
## Of two passes, the first counts the hits.
#define COUNTS_HITS (COUNTS && !IS_FIXED)

// ${k.purpose}, atomically.
kernel apply()
{
    const index_t first = first_element();
    index_t slots[WORK];
    held_t terms[WORK];
    read_terms(first, slots, terms, HAS_TABLES);
    int passed_on = 0;
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        if (${k.merges_own} && n + 1 < WORK && slots[n] == slots[n + 1]) {
            // Sorted or skewed indices often send a thread's next update to the same place.
            terms[n + 1] = HELD_FOLD(terms[n], terms[n + 1]);
            ++passed_on;
            continue;
        }
        const int merged = merged_count(HELD_FOLD, slots[n], &terms[n]);
        if (merged > 0 && slots[n] >= 0) {
            apply_at(slots[n], terms[n], merged + passed_on);
        }
        passed_on = 0;
    }
}

## What each of a thread's updates adds, and its slot in a table or else in `out`; or -1 for none.
inline void read_terms(const index_t first, index_t *slots, held_t *terms, constexpr bool in_table)
{
    index_t rows[WORK];
    update_t values[WORK];
    uint32_t own_peaks[WORK];
    read_updates(first, rows, values, 1);
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        const index_t i = first + n * GROUP_SIZE, row = rows[n];
        slots[n] = i < COUNT && row >= 0 ? (in_table ? cell_of(ELEMENT(i), row) : ELEMENT(i).out + row * OUT_STRIDE) : -1;
        if (IS_FIXED) {
            own_peaks[n] = slots[n] >= 0 ? peaks[slots[n]] : 0;
        } else {
            terms[n] = encoded(values[n], 0);
        }
    }
    if (IS_FIXED) {
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            terms[n] = encoded(values[n], own_peaks[n]);
            if (TIERS > 1 && is_small(values[n], own_peaks[n])) {
                slots[n] += CELLS;
            }
        }
    }
}

inline void apply_at(const index_t slot, const held_t term, auto count)
{
    combine_at(IS_PEAK ? &peaks[slot] : HAS_TABLES ? &totals[slot] : &out[slot], term);
    if (COUNTS_HITS) {
        atomic_add(&hits[slot], count);
    }
}

// Two threads take each update: one adds it, and one counts it in the next word.
kernel paired()
{
    const index_t first = first_element();
    index_t rows[WORK];
    update_t values[WORK];
    read_updates(first, rows, values, 2);
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        const index_t i = first + n * GROUP_SIZE, update = i / 2, row = rows[n];
        const total_t value = values[n];
        if (i < COUNT && row >= 0) {
            atomic_add(&totals[cell_of(ELEMENT(update), row) * 2 + i % 2], i % 2 ? 1 : value);
        }
    }
}

// ${k.purpose}, in the group's own memory, so that few atomics reach global memory.
kernel privatized()
{
    shared held_t group_totals[${k.capacity}];
    shared index_t group_hits[${k.capacity}];
    for (index_t i = local_id; i < SLOTS; i += GROUP_SIZE) {
        group_totals[i] = held_identity();
        group_hits[i] = 0;
    }
    barrier();

    const int step = GROUP_SIZE * WORK;
    for (index_t done = group_id * step; done < COUNT; done += ${k.groups} * step) {
        const index_t first = done + local_id;
        index_t slots[WORK];
        held_t terms[WORK];
        read_terms(first, slots, terms, true);
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const int merged = merged_count(HELD_FOLD, slots[n], &terms[n]);
            if (merged > 0 && slots[n] >= 0) {
                combine_at(&group_totals[slots[n]], terms[n]);
                if (COUNTS_HITS) {
                    atomic_add(&group_hits[slots[n]], merged);
                }
            }
        }
    }
    barrier();

    for (index_t i = local_id; i < SLOTS; i += GROUP_SIZE) {
        apply_at(HAS_TABLES ? i : CELL(i).out, group_totals[i], group_hits[i]);
    }
}

// Empties the accumulators.
kernel seed()
{
    <%gpu:elements>
        totals[i] = held_identity();
        if (TIERS == 1 || i < CELLS) {
            if (IS_FIXED) {
                peaks[i] = 0;
            }
            if (COUNTS && !IS_PAIRED) {
                hits[i] = 0;
            }
        }
    </%gpu:elements>
}

// Combines the accumulators with the data, and rounds once.
kernel finish()
{
    const index_t first = first_element();
    if (first >= COUNT) {
        return;
    }
    element_t results[WORK];
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        // Past the end, reread this thread's own element: `out` may be `data`.
        const index_t wanted = first + n * GROUP_SIZE;
        const index_t i = wanted < COUNT ? wanted : first;
        if (IS_PAIRED) {
            results[n] = result_of(data[CELL(i).data], totals[i * 2], totals[i * 2 + 1]);
        } else {
            results[n] = result_of(HAS_DATA ? data[CELL(i).data] : 0, total_at(totals, i), COUNTS ? hits[i] : 0);
        }
    }
    <%gpu:each>
        out[CELL(i).out] = results[n];
    </%gpu:each>
}
