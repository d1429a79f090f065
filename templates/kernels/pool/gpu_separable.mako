## Large windows a step apart, on a GPU. A group's task is a tile of ROWS x COLUMNS windows, over
## LINES x SPAN points. A thread pools SLIDE neighbouring windows at once.
#include "pool/forward.mako"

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
    const index_t sheet = ${k.at["sheets"]}, window_z = ${k.at["window_z"]};
    const index_t top = ${k.at["bands"]} * ROWS, left = ${k.at["spans"]} * COLUMNS;
    for (index_t first = thread; first < TILE_POINTS; first += GROUP_SIZE * BATCH) {
        wide_t values[BATCH][DEEP.taps];
        #pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            const index_t i = first + n * GROUP_SIZE, line = divide(i, SPAN);
            const index_t point_y = top + line - LINE_AXIS.before;
            const index_t point_x = left + rest_of(i, line, SPAN) - ACROSS.before;
            #pragma unroll
            for (index_t tap_z = 0; tap_z < DEEP.taps; ++tap_z) {
                const index_t point_z = tap_point(DEEP, window_z, tap_z);
                const bool exists = i < TILE_POINTS && is_inside(DEEP, point_z, true)
                    && is_inside(LINE_AXIS, point_y, false) && is_inside(ACROSS, point_x, false);
                values[n][tap_z] = exists
                    ? x[((sheet * DEEP.size + point_z) * LINE_AXIS.size + point_y) * ACROSS.size + point_x]
                    : identity(FOLD);
            }
        }
        #pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            const index_t i = first + n * GROUP_SIZE, line = divide(i, SPAN);
            wide_t point = term_of(values[n][0]);
            #pragma unroll
            for (int tap_z = 1; tap_z < DEEP.taps; ++tap_z) {
                point = FOLD(point, term_of(values[n][tap_z]));
            }
            if (i < TILE_POINTS) {
                tile[line * PITCH + rest_of(i, line, SPAN)] = point;
            }
        }
    }
    barrier();

    for (index_t i = thread; i < LINES * SLIDES; i += GROUP_SIZE) {
        const index_t line = divide(i, SLIDES), start = line * PITCH + rest_of(i, line, SLIDES) * SLIDE;
        wide_t pooled[SLIDE];
        pool_slide(pooled, &tile[start], 1, ACROSS.taps);
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            lines[i * SLIDE + m] = pooled[m];
        }
    }
    barrier();

    for (index_t i = thread; i < ROWS / SLIDE * COLUMNS; i += GROUP_SIZE) {
        const index_t drop = divide(i, COLUMNS), column = rest_of(i, drop, COLUMNS);
        const index_t start = drop * SLIDE * COLUMNS + column, window_x = left + column;
        wide_t pooled[SLIDE];
        pool_slide(pooled, &lines[start], COLUMNS, LINE_AXIS.taps);
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            const index_t window_y = top + drop * SLIDE + m;
            if (window_y < LINE_AXIS.windows && window_x < ACROSS.windows) {
                const index_t row = ${k.at.before("bands")} * LINE_AXIS.windows + window_y;
                const index_t output = row * ACROSS.windows + window_x;
                store_window(&out[output], pooled[m], DIVISOR_AT(window_z, window_y, window_x), output, 0);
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
inline void pool_slide(wide_t *pooled, const wide_t *from, const index_t step, constexpr int taps)
{
    if (taps == 1) {
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            pooled[m] = from[m * step];
        }
        return;
    }
    // The last window starts with what all share. Each earlier one has one more of the first points.
    pooled[SLIDE - 1] = from[(SLIDE - 1) * step];
    #pragma unroll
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
