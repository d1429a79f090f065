## Large windows a step apart, on a GPU. A group's task is DEPTH x ROWS x COLUMNS windows, over a tile
## of LINES x SPAN points. A thread pools SLIDE neighbouring windows at once.
#include "sums.mako"
#include "pool/forward.mako"
#include "pool/gpu_common.mako"

#define DEPTH ${k.depth}
#define ROWS ${k.rows}
#define COLUMNS ${k.columns}
#define LINES ${k.lines}
#define SPAN ${k.span}
#define TILE_POINTS ${k.points}
#define SLIDE ${k.slide}

## From line to line of `tile`; the slides in a line; and the points that a thread has in flight.
#define PITCH ${k.pitch}
#define SLIDES ${k.slides}
#define BATCH ${k.batch}

## The axis of the lines, which is DOWN. With one spatial axis, though, the planes are the lines.
#define LINE_AXIS ${k.down}

## In place of the usual one, for post-ops. It uses the kernel's variables.
#define PLANE ${k.is_flat} ? window_y : sheet

// Stages a tile in shared memory, pools along its lines, and then down its columns.
kernel separable()
{
    shared wide_t tile[${k.room_for(k.lines * k.pitch)}];  // the points, with their padding
    shared wide_t lines[${k.room_for(k.lines * k.columns)}];  // each line's windows
    const index_t task = group_id;
    const int thread = local_id;
    const index_t sheet = ${k.at["sheets"]}, front = ${k.at["slabs"]} * DEPTH;
    const index_t top = ${k.at["bands"]} * ROWS, left = ${k.at["spans"]} * COLUMNS;
    wide_t held[DEPTH][BATCH];  // the thread's points, pooled along z
    if (DEPTH > 1) {
        read_points(thread);
    }
    const int layers = is_multiple(DEEP.windows, DEPTH) ? DEPTH : min(DEEP.windows - front, DEPTH);
    #pragma unroll 1
    for (int layer = 0; layer < layers; ++layer) {
        if (DEPTH > 1) {
            stage_points(thread);
        } else {
            for (index_t first = thread; first < TILE_POINTS; first += GROUP_SIZE * BATCH) {
                read_points(first);
                stage_points(first);
            }
        }
        barrier();
        pool_along();
        barrier();
        pool_down(front + layer);
    }
}

## The inline functions use the kernel's variables.

## Pools a batch of the tile's points, from `first`, into each window along z.
inline void read_points(const index_t first)
{
    index_t places[BATCH];  // in a plane, or -1 in the padding
    #pragma unroll
    for (int n = 0; n < BATCH; ++n) {
        const index_t i = first + n * GROUP_SIZE, line = divide(i, SPAN);
        const index_t point_y = top + line - LINE_AXIS.before;
        const index_t point_x = left + rest_of(i, line, SPAN) - ACROSS.before;
        places[n] = i < TILE_POINTS && is_inside(LINE_AXIS, point_y, false) && is_inside(ACROSS, point_x, false)
            ? point_y * ACROSS.size + point_x : -1;
        #pragma unroll
        for (int layer = 0; layer < DEPTH; ++layer) {
            held[layer][n] = identity(FOLD);
        }
    }
    <%sums:nest loops="${[k.planes]}">
        const index_t point_z = tap_point(DEEP, front, 0) + plane;
        const bool has_plane = is_inside(DEEP, point_z, is_multiple(DEEP.windows, DEPTH));
        wide_t values[BATCH];
        #pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            values[n] = has_plane && places[n] >= 0
                ? x[(sheet * DEEP.size + point_z) * LINE_AXIS.size * ACROSS.size + places[n]] : identity(FOLD);
        }
        #pragma unroll
        for (int layer = 0; layer < DEPTH; ++layer) {
            const index_t gap = plane - layer * DEEP.stride;
            if ((DEPTH == 1 || (gap >= 0 && gap < DEEP.extent)) && gap % DEEP.dilation == 0) {
                #pragma unroll
                for (int n = 0; n < BATCH; ++n) {
                    held[layer][n] = FOLD(held[layer][n], term_of(values[n]));
                }
            }
        }
    </%sums:nest>
}

## Puts the batch of the first window along z into the tile, and moves the other windows up.
inline void stage_points(const index_t first)
{
    #pragma unroll
    for (int n = 0; n < BATCH; ++n) {
        const index_t i = first + n * GROUP_SIZE, line = divide(i, SPAN);
        if (i < TILE_POINTS) {
            tile[line * PITCH + rest_of(i, line, SPAN)] = held[0][n];
        }
        #pragma unroll
        for (int later = 1; later < DEPTH; ++later) {
            held[later - 1][n] = held[later][n];
        }
    }
}

inline void pool_along()
{
    for (index_t i = thread; i < LINES * SLIDES; i += GROUP_SIZE) {
        const index_t line = divide(i, SLIDES), start = line * PITCH + rest_of(i, line, SLIDES) * SLIDE;
        wide_t pooled[SLIDE];
        pool_slide(pooled, &tile[start], 1, ACROSS.taps);
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            lines[i * SLIDE + m] = pooled[m];
        }
    }
}

inline void pool_down(const index_t window_z)
{
    for (index_t i = thread; i < ROWS / SLIDE * COLUMNS; i += GROUP_SIZE) {
        const index_t drop = divide(i, COLUMNS), column = rest_of(i, drop, COLUMNS);
        const index_t start = drop * SLIDE * COLUMNS + column, window_x = left + column;
        wide_t pooled[SLIDE];
        pool_slide(pooled, &lines[start], COLUMNS, LINE_AXIS.taps);
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            const index_t window_y = top + drop * SLIDE + m;
            if (window_y < LINE_AXIS.windows && window_x < ACROSS.windows) {
                const index_t row = (sheet * DEEP.windows + window_z) * LINE_AXIS.windows + window_y;
                const index_t output = row * ACROSS.windows + window_x;
                store_pooled(&out[output], pooled[m], DIVISOR_AT(window_z, window_y, window_x), output, 0);
            }
        }
    }
}

## n % size, given n / size.
inline index_t rest_of(const index_t n, const index_t quotient, const index_t size)
{
    return is_baked(size) ? n % size : n - quotient * size;
}

## Pools a slide of windows, each of `taps` elements that are `step` apart.
inline void pool_slide(wide_t *pooled, const wide_t *from, const index_t step, const index_t taps)
{
    if (is_baked(taps) && taps == 1) {
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            pooled[m] = from[m * step];
        }
        return;
    }
    // The last window starts with what all share. Each earlier one has one more of the first points.
    pooled[SLIDE - 1] = from[(SLIDE - 1) * step];
    #pragma unroll is_baked(taps) ? taps : 2
    for (int n = SLIDE; n < taps; ++n) {
        pooled[SLIDE - 1] = FOLD(pooled[SLIDE - 1], from[n * step]);
    }
    #pragma unroll
    for (int m = SLIDE - 2; m >= 0; --m) {
        pooled[m] = FOLD(pooled[m + 1], from[m * step]);
    }
    wide_t later = identity(FOLD);
    #pragma unroll
    for (int m = 1; m < SLIDE; ++m) {
        later = FOLD(later, from[(m + taps - 1) * step]);
        pooled[m] = FOLD(pooled[m], later);
    }
}
