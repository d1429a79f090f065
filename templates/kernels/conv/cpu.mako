## Convolutions for one filter at a time.
#include "cpu.mako"
#include "sums.mako"
#include "conv/common.mako"
#include "conv/cpu_tile.mako"

// Sums one window for one filter.
kernel points()
{
    <%cpu:each_task>
        sum_window(task);
    </%cpu:each_task>
}

// Sums columns of ${k.height} vectors, loading each line that they share once.
kernel columns()
{
    aligned wide_t tile[${k.tile_room}];  // the input, with its padding
    aligned wide_t totals[SUM_ROOM];  // of the tile's windows
    typeof(out[0]) results[SUM_ROOM];
    <%cpu:each_task>
        copy_slices(0, SLICES);
        const index_t next_z = min(WINDOW_Z * Z_AXIS.stride, Z_AXIS.size - 1);
        const index_t next_y = min(ROWS.end * Y_AXIS.stride, Y_AXIS.size);
        // The lines that follow these are fetched a few at a time, while the sums are made.
        index_t fetched = input_offset(IMAGE, next_z, next_y, 0);
        for (index_t filter = 0; filter < FILTERS; ++filter) {
            const index_t channel = channel_of(filter);
            for (index_t row = 0; row < ROWS.size; row += HEIGHT) {
                for (index_t j = 0; j < TILE.row_vectors; ++j) {
                    for (int n = 0; n < ceil_div(HEIGHT * DOWN.stride * sizeof(vector_t), 64); ++n) {
                        fetched = min(fetched + 64 / sizeof(x[0]), X_COUNT - 1);
                        prefetch(&x[fetched]);
                    }
                    sum_column(channel, row, j);
                }
            }
            write_tile(totals, filter);
        }
    </%cpu:each_task>
}

## Leaves in `totals` the sums of vector `j`, in HEIGHT rows from `row`.
inline void sum_column(const index_t channel, const index_t row, const index_t j)
{
    vector_t column[HEIGHT];
    #pragma unroll
    for (index_t m = 0; m < HEIGHT; ++m) {
        column[m] = first_sum(channel);
    }
    ## For each `slice` and `tx`. A filter reads one channel, so the slices are the taps of z.
    <%sums:over summation="${k.summation}" running="${['column']}" shape="${[k.height]}">
        const index_t origin = slice * TILE.slice_size + row * DOWN.stride * TILE.line_size
            + j * LANES + shift_of(tx);
        #pragma unroll
        for (index_t line = 0; line < DOWN.span_of(HEIGHT); ++line) {
            const vector_t value = load(vector_t, &tile[origin + line * TILE.line_size]);
            #pragma unroll
            for (index_t m = 0; m < HEIGHT; ++m) {
                const index_t down = line - m * DOWN.stride;  // from the top of row m's windows
                if (down >= 0 && down < DOWN.extent && down % DOWN.dilation == 0) {
                    const index_t tap = (slice * DOWN.taps + down / DOWN.dilation) * X_AXIS.taps + tx;
                    column[m] += weights[channel * FILTER_SIZE + tap] * value;
                }
            }
        }
    </%sums:over>
    #pragma unroll
    for (index_t m = 0; m < HEIGHT; ++m) {
        store(&totals[((row + m) * TILE.row_vectors + j) * LANES], column[m]);
    }
}
