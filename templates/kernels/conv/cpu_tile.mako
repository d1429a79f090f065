## Copying a tile of the input into the kernel's private `tile`, and writing its sums out. A line of
## the copy has TILE.phases parts, TILE.pitch apart: one for each phase of the stride.
#include "cpu.mako"
#include "conv/common.mako"
#include "conv/cpu_squares.mako"

## The task's windows: each has a `start` and a `size`.
#define ROWS ${k.rows}
#define COLUMNS ${k.columns}
#define ROW_VECTORS (surely(TILE.spans == 1) ? TILE.row_vectors : ceil_div(COLUMNS.size, LANES))
#define HEIGHT ${k.height}  // rows are copied in multiples of this
#define SUM_ROOM ${k.sum_room}  // for one filter's sums
#define X_COUNT ${k.x_count}

## Copies `count` slices from `first`, with zeros for the padding.
inline void copy_slices(const index_t first, const index_t count)
{
    const index_t lines = (ceil_div(ROWS.size, HEIGHT) * HEIGHT - 1) * DOWN.stride + DOWN.extent;
    const index_t start = COLUMNS.start * X_AXIS.stride - X_AXIS.before;
    const index_t length = ROW_VECTORS * LANES + TILE.halo;
    if (CHANNELS_LAST && ${k.p.slices_are_channels} && count >= LANES) {
        copy_squares(first, count, lines, start, length);
    } else {
        copy_each_slice();
    }
}

inline void copy_each_slice()
{
    for (index_t slice = 0; slice < count; ++slice) {
        const auto at = SLICE_AT(first + slice);
        const index_t point_z = ALONG_Z.at(at.nz);
        for (index_t line = 0; line < lines; ++line) {
            const index_t point_y = point_of_line(ROWS.start, line, at.ty);
            const index_t target = slice * TILE.slice_size + line * TILE.line_size;
            if (has_point(Z_AXIS, point_z)
                    && is_inside(Y_AXIS, point_y, is_multiple(Y_AXIS.windows, HEIGHT))) {
                const index_t source = input_offset(plane_in(IMAGE, at.channel), point_z, point_y, 0);
                if (CHANNELS_LAST) {
                    gather_line(target, source, start, length);
                } else {
                    copy_line(target, source, start, length);
                }
            } else {
                for (index_t n = 0; n < TILE.line_size; n += LANES) {
                    store(&tile[target + n], (vector_t)0);
                }
            }
        }
    }
}

## Copies `length` points of each phase, from point `start` of the line at `source`.
inline void copy_line(index_t target, index_t source, index_t start, index_t length)
{
    const int unrolled = surely(length <= 8 * LANES) ? length / LANES : 0;
    ## The same place two slices on, or as far as `x` allows.
    const index_t here = source + COLUMNS.start * X_AXIS.stride;
    const index_t ahead = here + min(POINTS, (X_COUNT - here) / 2) * 2;
    if (X_AXIS.stride == 1) {
        #pragma unroll unrolled
        for (index_t n = 0; n < length; n += LANES) {
            fetch_ahead(ahead + n);
            store(&tile[target + n], vector_at(source, start + n));
        }
    } else if (X_AXIS.stride == 2) {
        #pragma unroll unrolled
        for (index_t n = 0; n < length; n += LANES) {
            fetch_ahead(ahead + n * 2);
            const vector_t low = vector_at(source, start + n * 2);
            const vector_t high = vector_at(source, start + n * 2 + LANES);
            store(&tile[target + n], evens(low, high));
            if (TILE.phases > 1) {
                store(&tile[target + TILE.pitch + n], odds(low, high));
            }
        }
    } else {
        for (index_t phase = 0; phase < TILE.phases; ++phase) {
            for (index_t n = 0; n < length; ++n) {
                const index_t point = start + n * X_AXIS.stride + phase;
                tile[target + phase * TILE.pitch + n] =
                    is_inside(X_AXIS, point, false) ? x[source + point] : 0;
            }
        }
    }
}

## The same, where the points of a line lie apart.
inline void gather_line(index_t target, index_t source, index_t start, index_t length)
{
    for (index_t phase = 0; phase < TILE.phases; ++phase) {
        for (index_t n = 0; n < length; n += LANES) {
            const index_t point = start + n * X_AXIS.stride + phase, to = target + phase * TILE.pitch + n;
            if (is_inside(X_AXIS, point, false) && point + (LANES - 1) * X_AXIS.stride < X_AXIS.size) {
                store(&tile[to], load(vector_t, &x[source + point * INPUT_STEP], (size_t)X_AXIS.stride * INPUT_STEP));
            } else {
                for (index_t m = 0; m < LANES; ++m) {
                    const index_t own = point + m * X_AXIS.stride;
                    tile[to + m] = is_inside(X_AXIS, own, false) ? x[source + own * INPUT_STEP] : 0;
                }
            }
        }
    }
}

## Prefetches, since the hardware does not follow the short runs of many channels.
inline void fetch_ahead(const index_t offset)
{
    if (${k.fetches_slices} && !surely(INPUTS == 1)) {
        prefetch(&x[offset]);
    }
}

## From `point` of the line at `source`, with zeros in the padding.
inline vector_t vector_at(const index_t source, const index_t point)
{
    return load_within(vector_t, x, source + point, X_COUNT, point, X_AXIS.size);
}

## Where a tap of x is in a line of the copy.
inline index_t shift_of(const index_t tx)
{
    return tx * X_AXIS.dilation / X_AXIS.stride
        + (surely(TILE.phases == 1) ? 0 : tx * X_AXIS.dilation % X_AXIS.stride * TILE.pitch);
}

inline vector_t first_sum(const index_t channel)
{
    return HAS_BIAS ? bias[channel] : 0;
}

## Writes one filter's sums over the tile.
inline void write_tile(wide_t *totals, const index_t filter)
{
    const bool is_ragged = !surely(TILE.rows == 1) && !is_multiple(X_AXIS.windows, LANES);
    if (is_ragged && COLUMNS.size < TILE.row_vectors * LANES) {
        // Closes the gaps that whole vectors left between the rows.
        for (index_t row = 1; row < ROWS.size; ++row) {
            for (index_t n = 0; n < COLUMNS.size; n += LANES) {
                const vector_t moved = load(vector_t, &totals[row * TILE.row_vectors * LANES + n]);
                store(&totals[row * COLUMNS.size + n], moved);
            }
        }
    }
    const index_t output = output_offset(IMAGE * FILTERS + filter, WINDOW_Z, ROWS.start, COLUMNS.start);
    const index_t size = ROWS.size * COLUMNS.size;
    write_run(totals, channel_of(filter), output, size);
}

## Writes `size` totals from `output` on. They are finished in place, or in the kernel's `results`
## if they become halves.
inline void write_run(wide_t *totals, const index_t channel, const index_t output, const index_t size)
{
    if (is_half(out[0])) {
        finish_run(results, totals, channel, output, size);
        write_out(&out[output], results, size);
    } else {
        if (${bool(k.p.post_ops)}) {
            finish_run(totals, totals, channel, output, size);
        }
        write_out(&out[output], totals, size);
    }
}

inline void finish_run(T *to, const wide_t *totals, index_t channel, index_t output, index_t size)
{
    ## An operand of the output's shape cannot be read past its end.
    const bool ends_exactly = ${k.p.post_ops.reads_every_output} && !is_multiple(size, LANES);
    for (index_t n = 0; ends_exactly ? n + LANES <= size : n < size; n += LANES) {
        store_result(&to[n], load(vector_t, &totals[n]), output + n, channel, 0);
    }
    if (ends_exactly) {
        for (index_t n = size - size % LANES; n < size; ++n) {
            store_result(&to[n], totals[n], output + n, channel, 0);
        }
    }
}
