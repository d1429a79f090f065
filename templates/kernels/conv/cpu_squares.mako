## Moving between channels-last tensors and a tile's planes, by transposing squares of vectors.
## The inline functions use the arrays of cpu_blocks.mako's kernels.
#include "squares.mako"
#include "conv/common.mako"

## Copies `length` points of each phase of `lines` lines from point `start`, for `count` slices from
## `first`. The slices are neighbouring channels, and fill a vector at least.
inline void copy_squares(index_t first, index_t count, index_t lines, index_t start, index_t length)
{
    const index_t point_z = ALONG_Z.at(0);
    for (index_t line = 0; line < lines; ++line) {
        const index_t point_y = point_of_line(ROWS.start, line, 0);
        const bool has_line = has_point(Z_AXIS, point_z) && is_inside(Y_AXIS, point_y, true);
        for (index_t n = 0; n < length; n += LANES) {
            for (index_t phase = 0; phase < TILE.phases; ++phase) {
                const index_t point_x = start + n * X_AXIS.stride + phase;
                if (has_line && is_inside(X_AXIS, point_x, false)
                        && point_x + (LANES - 1) * X_AXIS.stride < X_AXIS.size) {
                    copy_points(false);
                } else {
                    copy_points(true);
                }
            }
        }
    }
}

## A vector of points, for every slice. If it `may_lack` some, they are zeros.
inline void copy_points(constexpr bool may_lack)
{
    for (index_t done = 0; done < count; done += LANES) {
        const index_t slice = last_overlaps(done, LANES, count);
        vector_t square[LANES];
        #pragma unroll
        for (int m = 0; m < LANES; ++m) {
            const index_t point = point_x + m * X_AXIS.stride;
            square[m] = !may_lack || (has_line && is_inside(X_AXIS, point, false))
                ? load(vector_t, &x[input_offset(plane_in(IMAGE, first + slice), point_z, point_y, point)]) : 0;
        }
        transpose(square);
        #pragma unroll
        for (int m = 0; m < LANES; ++m) {
            store(&tile[(slice + m) * TILE.slice_size + line * TILE.line_size + phase * TILE.pitch + n], square[m]);
        }
    }
}

## The outputs of one window lie this far apart along an axis.
#define DOWN_PHASES (TRANSPOSED ? SPEC_Y.stride : 1)
#define ACROSS_PHASES (TRANSPOSED ? SPEC_X.stride : 1)

## Writes the sums of all of the task's filters.
inline void write_squares()
{
    for (index_t row = 0; row < ROWS.size; ++row) {
        const index_t output_y = (ROWS.start + row) * DOWN_PHASES + LINE_PHASE;
        if (!TRANSPOSED || has_output(SPEC_Y, output_y)) {
            for (index_t n = 0; n < COLUMNS.size; n += LANES) {
                for (index_t phase = 0; phase < ACROSS_PHASES; ++phase) {
                    write_windows();
                }
            }
        }
    }
}

## One phase of the vector of windows at `n` of a `row`.
inline void write_windows()
{
    const index_t source = phase * SUM_ROOM + row * TILE.row_vectors * LANES + n;
    const index_t output_x = (COLUMNS.start + n) * ACROSS_PHASES + phase;
    const index_t taken = TRANSPOSED ? ceil_div(max(SPEC_X.size - output_x, 0), SPEC_X.stride) : COLUMNS.size - n;
    if (CHUNK.size >= LANES) {
        for (index_t done = 0; done < CHUNK.size; done += LANES) {
            const index_t filter = last_overlaps(done, LANES, CHUNK.size);
            vector_t square[LANES];
            #pragma unroll
            for (int m = 0; m < LANES; ++m) {
                square[m] = load(vector_t, &sums[(filter + m) * FILTER_SUMS + source]);
            }
            transpose(square);
            #pragma unroll
            for (int m = 0; m < LANES; ++m) {
                if ((!TRANSPOSED && is_multiple(COLUMNS.size, LANES)) || m < taken) {
                    write_filters(square[m], filter, m);
                }
            }
        }
    } else {
        for (index_t m = 0; m < min(taken, LANES); ++m) {
            for (index_t filter = 0; filter < CHUNK.size; ++filter) {
                write_filters(sums[filter * FILTER_SUMS + source + m], filter, m);
            }
        }
    }
}

inline void write_filters(const T totals, const index_t filter, const index_t m)
{
    const index_t output = output_offset(plane_out(IMAGE, CHUNK.start + filter), WINDOW_Z, output_y, output_x + m * ACROSS_PHASES);
    store_result(&out[output], totals, output, channel_of(CHUNK.start + filter), 1);
}
