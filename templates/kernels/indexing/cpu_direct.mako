## The scatters that put each update straight in its place, since no other lands there or it has won.
#include "cpu.mako"
#include "converting.mako"
#include "indexing/cpu_tasks.mako"
#include "indexing/updates.mako"
#include "quantised/writing.mako"

#define BY_SLICE ${k.by_slice or bool(k.p.quantised)}
## How many positions ahead a slice's place in the output is fetched.
#define ROWS_AHEAD 4

// Finds the last position to hold each index.
kernel claim()
{
    for (index_t n = 0; n < ${k.p.entries}; ++n) {
        const index_t row = row_at(ENTRY(n).indices);
        if (row >= 0) {
            winners[key_of(ENTRY(n), row)] = ENTRY(n).position;
        }
    }
}

// Stores ${"the updates that won" if k.is_claimed else "each update. No other lands in its place"}.
kernel store_updates()
{
    <%cpu:each_task>
        for (index_t position = BEGIN; position < BEGIN + SIZE; ++position) {
            if (BY_SLICE && DENSE_OUT && ${k.fetches} && position + ROWS_AHEAD < POSITIONS) {
                const index_t soon = row_at(in_indices(position + ROWS_AHEAD, 0));
                fetch_run(&out[in_out(max(soon, 0), 0)], min(WIDTH, 512 / sizeof(element_t)));
            }
            for (index_t n = 0; n < (BY_SLICE ? 1 : WIDTH); ++n) {
                const index_t row = row_at(in_indices(position, n));
                if (row < 0) {
                    report(row);
                } else if (!${k.is_claimed} || winners[FIRST_KEY + row] == position) {
                    if (BY_SLICE) {
                        store_slice(row, position);
                    } else {
                        update(total_t, &out[in_out(row, n)], &UPDATES[in_updates(position, n)]);
                    }
                }
            }
        }
    </%cpu:each_task>
}

inline void store_slice(const index_t row, const index_t position)
{
    element_t *to = &out[in_out(row, 0)];
    const update_t *from = &UPDATES[in_updates(position, 0)];
    const index_t step = ${k.p.inner.stride("updates")};
    if (IS_QUANTISED) {
        for (index_t left = 0; left < WIDTH; left += BLOCK_VALUES) {
            vector_of(float, LANES) values[BLOCK_VALUES / LANES];
            #pragma unroll
            for (int n = 0; n < BLOCK_VALUES / LANES; ++n) {
                values[n] = load(vector_of(float, LANES), &from[(left + n * LANES) * step], step);
            }
            quantise(block_of(to, ${k.tile.start} + left), values);
        }
    } else if (REPLACES && DENSE_OUT && DENSE_UPDATES) {
        if (CONVERTS) {
            convert_run(to, from, WIDTH, ${k.streaming});
        } else {
            write_out(to, from, WIDTH);
        }
    } else {
        const bool has_vectors = DENSE_OUT && DENSE_UPDATES && is_float(total_t) && !COUNTS;
        const index_t in_vectors = has_vectors ? WIDTH / LANES * LANES : 0;
        for (index_t n = 0; n < in_vectors; n += LANES) {
            update(vector_of(total_t, LANES), &to[n], &from[n]);
        }
        for (index_t n = in_vectors; n < WIDTH; ++n) {
            update(total_t, &to[n * ${k.p.inner.stride("out")}], &from[n * step]);
        }
    }
}

## Combines an update with what the output holds, or a vector of each.
inline void update(typename T, element_t *to, const update_t *from)
{
    if (COUNTS) {
        *to = counted(*to, *from, 1);
    } else {
        store(to, ${k.scatter.reads_data} ? FOLD(load(T, to), load(T, from)) : load(T, from));
    }
}
