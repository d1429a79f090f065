## The scatters that apply their updates atomically: to the output itself, or else to tables of
## every cell's `totals` and `hits`, between `seed` and `finish`.
#include "gpu.mako"
#include "indexing/gpu_scatter.mako"

#define HAS_TABLES ${bool(k.tables)}
## Whether each total is followed by its count, as a float, so that one request reaches both.
#define IS_PAIRED ${k.is_paired}
#define CELLS ${k.p.cells}

// Applies each update atomically.
kernel apply()
{
    const index_t first = first_element();
    index_t rows[WORK];
    update_t values[WORK];
    read_updates(first, rows, values, 1);
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        const index_t i = first + n * GROUP_SIZE, row = rows[n];
        const index_t cell = i < COUNT && row >= 0 ? target_of(ELEMENT(i), row) : -1;
        total_t value = values[n];
        const int merged = merged_count(cell, &value);
        if (merged > 0 && cell >= 0) {
            apply_at(cell, value, merged);
        }
    }
}

inline index_t target_of(auto at, const index_t row)
{
    return HAS_TABLES ? cell_of(at, row) : at.out + row * OUT_STRIDE;
}

inline void apply_at(const index_t target, const total_t total, auto count)
{
    atomic(FOLD, HAS_TABLES ? &totals[target] : &out[target], total);
    if (COUNTS) {
        atomic_add(&hits[target], count);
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

// Accumulates in the group's own memory, so that few atomics reach global memory.
kernel privatized()
{
    shared total_t group_totals[${k.capacity}];
    shared index_t group_hits[${k.capacity}];
    for (index_t i = local_id; i < CELLS; i += GROUP_SIZE) {
        group_totals[i] = identity(FOLD);
        group_hits[i] = 0;
    }
    barrier();

    const int step = GROUP_SIZE * WORK;
    for (index_t done = group_id * step; done < COUNT; done += ${k.groups} * step) {
        const index_t first = done + local_id;
        index_t rows[WORK];
        update_t values[WORK];
        read_updates(first, rows, values, 1);
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const index_t i = first + n * GROUP_SIZE, row = rows[n];
            const index_t cell = i < COUNT && row >= 0 ? cell_of(ELEMENT(i), row) : -1;
            total_t value = values[n];
            const int merged = merged_count(cell, &value);
            if (merged > 0 && cell >= 0) {
                atomic(FOLD, &group_totals[cell], value);
                if (COUNTS) {
                    atomic_add(&group_hits[cell], merged);
                }
            }
        }
    }
    barrier();

    for (index_t i = local_id; i < CELLS; i += GROUP_SIZE) {
        apply_at(HAS_TABLES ? i : CELL(i).out, group_totals[i], group_hits[i]);
    }
}

// Empties the accumulators.
kernel seed()
{
    <%gpu:elements>
        totals[i] = identity(FOLD);
        if (COUNTS && !IS_PAIRED) {
            hits[i] = 0;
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
            results[n] = result_of(HAS_DATA ? data[CELL(i).data] : 0, totals[i], COUNTS ? hits[i] : 0);
        }
    }
    <%gpu:each>
        out[CELL(i).out] = results[n];
    </%gpu:each>
}
