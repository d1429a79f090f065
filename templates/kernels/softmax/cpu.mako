#include "segments/cpu.mako"
#include "cpu.mako"
#include "segments/gradient.mako"
#include "softmax/common.mako"

// Reduces each segment that has rows in one part, and writes those rows.
kernel rows()
{
    <%cpu:each_task>
        const index_t part = task / TILES, end_row = min((part + 1) * ${k.share}, ROWS);
        const index_t left = task % TILES * TILE, right = min(left + TILE, WIDTH);
        for (index_t n = part * ${k.checks}; n < min((part + 1) * ${k.checks}, SEGMENTS); ++n) {
            check_offsets(n);
        }
        index_t done = part * ${k.share};
        for (index_t run = max(last_started(done), 0); run < SEGMENTS && offset_of(run) < end_row; ++run) {
            const index_t begin = offset_of(run), end = offset_of(run + 1);
            const index_t first_row = max(begin, done), stop = min(end, end_row);
            if (begin < 0 || stop <= first_row) {
                continue;
            }
            write_zeros(first_row);
            for (index_t strip = left; strip < right; strip += STRIP) {
                like(vector_t, state_t) states[VECTORS];
                start_states(states);
                take_run(states, run, strip, begin, end);
                write_rows(states, strip);
            }
            done = stop;
        }
        write_zeros(end_row);
    </%cpu:each_task>
}

## In the rows that no segment covers.
inline void write_zeros(const index_t until)
{
    for (index_t row = done; row < until; ++row) {
        for (index_t column = left; column < right; ++column) {
            out[row * WIDTH + column] = 0;
        }
    }
}

inline void write_rows(const S *states, const index_t strip)
{
    vector_t scales[VECTORS];
    #pragma unroll
    for (int m = 0; m < VECTORS; ++m) {
        scales[m] = IS_GRADIENT ? 1 : scale_of(states[m].peak, states[m].total);
    }
    for (index_t row = first_row; row < stop; ++row) {
        #pragma unroll
        for (index_t m = 0; m < VECTORS; ++m) {
            const index_t column = column_of(strip, m);
            const vector_t answer = IS_GRADIENT
                ? load(vector_t, &result[AT(row, column).result]) * (load(vector_t, &grad[AT(row, column).grad]) - states[m].total)
                : exponential(source_values(vector_t, row, column) - states[m].peak) * scales[m];
            store(&out[row * WIDTH + column], answer);
        }
    }
}

inline auto source_values(typename T, const index_t row, const index_t column)
{
    return IS_GRADIENT ? load(T, &grad[AT(row, column).grad]) * load(T, &result[AT(row, column).result])
        : load(T, &data[AT(row, column).data]);
}
