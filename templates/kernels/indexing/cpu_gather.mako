#include "cpu.mako"
#include "converting.mako"
#include "indexing/cpu_tasks.mako"

typedef ${k.bits} element_t;
## Whether the output has another type than the data.
#define CONVERTS ${bool(k.p.out_dtype)}
## Outputs that are staged at a time.
#define BLOCK ${k.block}
## `LATER(task)` is a later task's place, as rows.mako describes one.
#define LATER ${k.later}

// Gathers along each row while the next row is fetched.
kernel rows()
{
    <%cpu:each_task>
        if (${k.fetches_elements} && task + 2 < ${k.tasks}) {
            const auto later = LATER(task + 2);
            for (index_t n = 0; n < SIZE; ++n) {
                const index_t row = row_at(later.indices + POSITION(n).indices);
                prefetch(&data[later.data + max(row, 0) * DATA_STRIDE]);
            }
        }
        if (!${k.is_blocked}) {
            #pragma unroll UNROLL
            for (index_t n = 0; n < SIZE; ++n) {
                pick(&out[in_out(BEGIN + n, 0)], BEGIN + n, 0);
            }
        } else {
            // Bytes of the next row to fetch for each element of this one.
            const index_t pace = LENGTH * sizeof(element_t) / SIZE + 1;
            for (index_t done = 0; done < SIZE; done += BLOCK) {
                const index_t run = min(SIZE - done, BLOCK);
                if (${k.fetches_row} && task + 1 < ${k.tasks}) {
                    fetch((const char *)&data[${k.next_row}] + done * pace, run * pace);
                }
                const bool is_staged = CONVERTS || ${not never(k.streaming)};
                element_t staged[BLOCK];
                #pragma unroll UNROLL
                for (index_t n = 0; n < run; ++n) {
                    pick(is_staged ? &staged[n] : &out[in_out(BEGIN + done + n, 0)], BEGIN + done + n, 0);
                }
                if (is_staged) {
                    write_run(&out[in_out(BEGIN + done, 0)], staged, run);
                }
            }
        }
    </%cpu:each_task>
}

// Gathers along each row.
kernel short_rows()
{
    <%cpu:each_task>
        for (index_t n = 0; n < POSITIONS; ++n) {
            pick(&out[in_out(n, 0)], n, 0);
        }
    </%cpu:each_task>
}

// Gathers each column straight from the data.
kernel columns()
{
    <%cpu:each_task>
        #pragma unroll UNROLL
        for (index_t n = 0; n < INNER; ++n) {
            pick(&out[in_out(0, n)], 0, n);
        }
    </%cpu:each_task>
}

## Gathers one of the task's elements.
inline void pick(T *to, const index_t position, const index_t column)
{
    const index_t row = row_at(in_indices(position, column));
    if (row >= 0) {
        *to = data[in_data(row, column)];
    } else {
        *to = 0;
        report(row);
    }
}

// Copies a few elements for each index.
kernel short_slices()
{
    <%cpu:each_task>
        for (index_t position = BEGIN; position < BEGIN + SIZE; ++position) {
            if (position + 8 < POSITIONS) {
                const index_t soon = row_at(in_indices(position + 8, 0));
                prefetch(&data[in_data(max(soon, 0), 0)]);
            }
            const index_t row = row_at(in_indices(position, 0));
            if (row < 0) {
                report(row);
            }
            #pragma unroll 1
            for (index_t n = 0; n < INNER; ++n) {
                out[in_out(position, n)] = row < 0 ? 0 : data[in_data(row, n)];
            }
        }
    </%cpu:each_task>
}

// Copies one slice for each index, fetching the slices that come next.
kernel slices()
{
    const bool is_run = DENSE_DATA && DENSE_OUT, fetches = is_run && ${k.tasks != 1};
    <%cpu:each_task>
        const index_t next = min(task + ${k.rows_ahead}, end_task - 1);
        const index_t next_row = row_at(LATER(next).indices);
        const element_t *soon = &data[LATER(next).data + max(next_row, 0) * DATA_STRIDE];
        const index_t row = row_at(in_indices(0, 0));
        if (row < 0) {
            report(row);
            for (index_t n = 0; n < INNER; ++n) {
                out[in_out(0, n)] = 0;
            }
        } else if (is_run && CONVERTS) {
            convert_and_fetch(&out[in_out(0, 0)], &data[in_data(row, 0)], INNER, ${k.streaming}, soon);
        } else if (fetches && ${k.streaming}) {
            stream_and_fetch(&out[in_out(0, 0)], &data[in_data(row, 0)], INNER, soon);
        } else if (fetches) {
            ## Once it has a long row's start, the hardware follows the rest.
            fetch_run(soon, INNER > 2048 / sizeof(element_t) ? 256 / sizeof(element_t) : INNER);
            copy(&out[in_out(0, 0)], &data[in_data(row, 0)], INNER);
        } else if (is_run) {
            write_out(&out[in_out(0, 0)], &data[in_data(row, 0)], INNER);
        } else {
            #pragma unroll UNROLL
            for (index_t n = 0; n < INNER; ++n) {
                out[in_out(0, n)] = data[in_data(row, n)];
            }
        }
    </%cpu:each_task>
}

inline void write_run(T *to, const element_t *from, const index_t count)
{
    if (CONVERTS) {
        convert_run(to, from, count, ${k.streaming});
    } else {
        write_out(to, from, count);
    }
}

// Packs some columns of every row into a tile that stays in cache, and gathers from that.
kernel tiles()
{
    element_t packed[${k.capacity}];  // every row of the tile's columns
    <%cpu:each_task>
        for (index_t row = 0; row < LENGTH; ++row) {
            if (DENSE_DATA && row + LEAD < LENGTH) {
                fetch_run(&data[in_data(row + LEAD, 0)], WIDTH);
            }
            for (index_t n = 0; n < WIDTH; ++n) {
                packed[row * COLUMNS + n] = data[in_data(row, n)];
            }
        }
        for (index_t position = BEGIN; position < BEGIN + SIZE; ++position) {
            if (DENSE_INDICES && position + LEAD < BEGIN + SIZE) {
                fetch_run(&indices[in_indices(position + LEAD, 0)], WIDTH);
            }
            element_t staged[BLOCK];
            #pragma unroll UNROLL
            for (index_t n = 0; n < WIDTH; ++n) {
                const index_t row = row_at(in_indices(position, n));
                if (row >= 0) {
                    staged[n] = packed[row * COLUMNS + n];
                } else {
                    staged[n] = 0;
                    report(row);
                }
            }
            write_run(&out[in_out(position, 0)], staged, WIDTH);
        }
    </%cpu:each_task>
}
