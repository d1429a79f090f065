## Small baked windows, on a GPU. Every loop is unrolled and what is not there is masked, so a warp
## takes one path at the borders too, with all of its loads in flight together.
## A thread's element is a column of outputs, with a pack of channels of each.
## masked.mako describes a column, windows.mako the axes, and pool/common.mako the tensors.
#include "gpu.mako"
#include "masked.mako"
#include "pool/forward.mako"
#include "pool/gpu_common.mako"

// Pools a column of ${k.height} windows, which share their lines. Taps in the padding are masked.
kernel forward()
{
    <%gpu:elements>
        const index_t window_z = ${k.at["window_z"]}, window_x = ${k.at["window_x"]};
        wide_t pooled[HEIGHT][PACK];
        index_t best_at[HEIGHT][PACK];
        #pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                pooled[row][m] = identity(FOLD);
                ## The window's first point inside the input, or -1 if it has none. Only a greater
                ## value moves it, which a masked tap never is.
                best_at[row][m] = ${k.first_point}(window_z, TOP + row, window_x);
            }
        }
        #pragma unroll
        for (index_t tap_z = 0; tap_z < DEEP.taps; ++tap_z) {
            const index_t point_z = tap_point(DEEP, window_z, tap_z);
            #pragma unroll
            for (int line = 0; line < LINES; ++line) {
                const index_t point_y = tap_point(DOWN, TOP, 0) + line;
                if (TRACKS) {
                    search_line(pooled, best_at, line, point_z, point_y, window_x);
                } else {
                    pool_line(pooled, line, point_z, point_y, window_x);
                }
            }
        }
        #pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            if (has_row(row)) {
                const index_t output = in_windows(window_z, TOP + row, window_x);
                ## Results are gathered in a pack and stored together. A single one goes straight to `out`.
                pack_t results;
                #pragma unroll
                for (int m = 0; m < PACK; ++m) {
                    if (AVERAGES) {
                        pooled[row][m] *= share_of(window_z, TOP + row, window_x);
                        store_output(PACK == 1 ? &out[output] : &results.at[m],
                                     pooled[row][m], output + m, CHANNEL + m);
                    } else {
                        store_window(PACK == 1 ? &out[output] : &results.at[m],
                                     pooled[row][m], 1, output + m, CHANNEL + m);
                    }
                    if (TRACKS) {
                        store_index(output + m, CHANNEL + m, best_at[row][m]);
                    }
                }
                if (PACK > 1) {
                    store(&out[output], results);
                }
            }
        }
    </%gpu:elements>
}

## Pools the taps along one line, and gives that to each row whose window has the line.
inline void pool_line(auto pooled, int line, index_t point_z, index_t point_y, index_t window_x)
{
    wide_t in_line[PACK];
    #pragma unroll
    for (int m = 0; m < PACK; ++m) {
        in_line[m] = identity(FOLD);
    }
    #pragma unroll
    for (index_t tap_x = 0; tap_x < ACROSS.taps; ++tap_x) {
        const index_t point_x = tap_point(ACROSS, window_x, tap_x);
        wide_t value[PACK];
        if (${k.clamps}) {
            read_point(value, true, in_points(nearest(DEEP, point_z, true),
                nearest(DOWN, point_y, FILLS_COLUMNS), nearest(ACROSS, point_x, true)));
        } else {
            read_point(value, has_point(point_z, point_y, point_x), in_points(point_z, point_y, point_x));
        }
        #pragma unroll
        for (int m = 0; m < PACK; ++m) {
            in_line[m] = FOLD(in_line[m], term_of(value[m]));
        }
    }
    #pragma unroll
    for (int row = 0; row < HEIGHT; ++row) {
        const int gap = line - row * DOWN.stride;
        if (has_tap_at(gap)) {
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                pooled[row][m] = FOLD(pooled[row][m], in_line[m]);
            }
        }
    }
}

## The same for maxima with indices: each row sees each tap, so that the first of equal ones wins.
inline void search_line(auto best, auto best_at, int line, index_t point_z, index_t point_y, index_t window_x)
{
    #pragma unroll
    for (index_t tap_x = 0; tap_x < ACROSS.taps; ++tap_x) {
        const index_t point_x = tap_point(ACROSS, window_x, tap_x);
        const bool exists = has_point(point_z, point_y, point_x);
        wide_t value[PACK];
        read_point(value, exists, in_points(point_z, point_y, point_x));
        #pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            const int gap = line - row * DOWN.stride;
            if (has_tap_at(gap)) {
                #pragma unroll
                for (int m = 0; m < PACK; ++m) {
                    const bool is_better = wins(FOLD, value[m], best[row][m]);
                    best_at[row][m] = is_better ? point_at(point_z, point_y, point_x) : best_at[row][m];
                    best[row][m] = FOLD(best[row][m], value[m]);
                }
            }
        }
    }
}

## Whether a point is in the input. The last column may have rows whose windows do not exist.
inline bool has_point(index_t z, index_t y, index_t x)
{
    return is_inside(DEEP, z, true) && is_inside(DOWN, y, FILLS_COLUMNS) && is_inside(ACROSS, x, true);
}

## The point of the input that is nearest to a tap's. A maximum may take it twice, and needs no mask.
inline index_t nearest(auto axis, const index_t point, constexpr bool window_exists)
{
    return axis.pads_start ? min(max(point, 0), axis.size - 1)
        : window_exists && !axis.is_padded ? point : min(point, axis.size - 1);
}

## Reads the channels of a point. If it does not exist, they are what the fold ignores.
inline void read_point(wide_t *value, bool exists, index_t offset)
{
    if (PACK == 1) {
        value[0] = exists ? x[offset] : identity(FOLD);
    } else {
        ## A masked pack is zeros, which a sum ignores but a maximum does not.
        const pack_t loaded = exists ? load(pack_t, &x[offset]) : 0;
        #pragma unroll
        for (int m = 0; m < PACK; ++m) {
            value[m] = exists || !FOLD.is_maximum ? (wide_t)loaded.at[m] : identity(FOLD);
        }
    }
}

// Sums the windows over a column of ${k.height} points, reading each once. Missing ones are masked.
kernel backward()
{
    <%gpu:elements>
        const index_t point_z = ${k.at["z"]}, point_x = ${k.at["x"]};
        wide_t totals[HEIGHT][PACK] = {0};
        #pragma unroll
        for (index_t nz = 0; nz < DEEP.most_hits; ++nz) {
            const auto deep = HIT(DEEP, point_z, nz);
            #pragma unroll
            for (int line = 0; line < LINES; ++line) {
                const index_t window_y = window_of_line(line);
                #pragma unroll
                for (index_t nx = 0; nx < ACROSS.most_hits; ++nx) {
                    const auto across = HIT(ACROSS, point_x, nx);
                    const bool exists = deep.exists && has_line(window_y) && across.exists;
                    add_window(totals, line, exists, deep.window, window_y, across.window);
                }
            }
        }
        #pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            if (has_row(row)) {
                store_rounded(&out[in_points(point_z, TOP + row, point_x)], totals[row]);
            }
        }
    </%gpu:elements>
}

## Adds what one window sends back to each row that it holds: of a maximum, all to the winner, and
## of an average, a share to each. It uses the caller's `point_z` and `point_x`.
inline void add_window(auto totals, int line, bool exists, index_t z, index_t y, index_t x)
{
    const pack_t value = exists ? load(pack_t, &grad[in_windows(z, y, x)]) : 0;
    const int64_pack_t winner = TRACKS && exists ? load(int64_pack_t, &indices[in_windows(z, y, x)]) : 0;
    const wide_t share = AVERAGES ? share_of(z, y, x) : 0;
    #pragma unroll
    for (int row = 0; row < HEIGHT; ++row) {
        const int gap = gap_to(row, line);
        if (has_tap_at(gap)) {
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                if (TRACKS) {
                    totals[row][m] += winner.at[m] == point_at(point_z, TOP + row, point_x) ? value.at[m] : 0;
                } else {
                    totals[row][m] += value.at[m] * share;
                }
            }
        }
    }
}

## The offset of the thread's channels of a point, and of a window.
inline index_t in_points(index_t z, index_t y, index_t x)
{
    return (PLANE * POINTS + point_at(z, y, x)) * CHANNELS + CHANNEL;
}

inline index_t in_windows(index_t z, index_t y, index_t x)
{
    return (PLANE * WINDOWS + window_at(z, y, x)) * CHANNELS + CHANNEL;
}

## What an average multiplies a window by: one over its count of points, an axis at a time.
inline wide_t share_of(index_t z, index_t y, index_t x)
{
    return share_along(DEEP, ${k.count_along}(DEEP, z)) * share_along(DOWN, ${k.count_along}(DOWN, y))
        * share_along(ACROSS, ${k.count_along}(ACROSS, x));
}

## A run-time division is slow, so a short window chooses among constants.
inline wide_t share_along(auto axis, index_t count)
{
    return axis.taps == 1 ? 1
        : is_baked(count) || axis.taps > 8 ? (wide_t)1 / count : one_over(axis.taps, count);
}

// 1 / count, with no division, for a count that is known to be small.
wide_t one_over(constexpr int most, const int count)
{
    wide_t share = 1;
    #pragma unroll
    for (int n = 2; n <= most; ++n) {
        share = count == n ? (wide_t)1 / n : share;
    }
    return share;
}
