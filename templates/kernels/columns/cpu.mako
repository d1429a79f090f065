## col2im and im2col on a CPU.
#include "cpu.mako"
#include "phases.mako"
#include "sums.mako"
#include "columns/common.mako"
#include "columns/cpu_lines.mako"

// Sums the taps that hit each point.
kernel fold_points()
{
    <%cpu:each_task>
        fold_point(task);
    </%cpu:each_task>
}

// Sums the taps that hit a row of the image, in vectors of points that share a phase.
kernel fold_rows()
{
    <%cpu:staged_tasks>
        stage_by_phase(${k.at.before("chunks")} * ACROSS.size + RUN.start, false);
    </%cpu:staged_tasks>
}

## In `columns`, which has COUNT elements, the row in hand starts at LINE for its first tap of x.
## A read prefetches AHEAD elements on.
#define LINE ${k.line}
#define COUNT ${k.column_count}
#define AHEAD ${k.ahead}

## Adds one tap of a vector of windows, for `stage_by_phase`. If it `may_lack` some, they add zero.
inline void add_term(vector_t *sum, constexpr bool may_lack, const index_t tap, const index_t window)
{
    if (!is_baked(AHEAD) || AHEAD != 0) {
        prefetch(&columns[LINE + tap * WINDOWS + window] + AHEAD);
    }
    if (${k.p.has_patches}) {
        const index_t offset = LINE + window * PATCH_SIZE + tap;
        if (may_lack) {
            const auto windows = ramp(vector_t, window);
            *sum += windows >= 0 && windows < ACROSS.windows ? load_clamped(vector_t, columns, offset, COUNT, PATCH_SIZE) : 0;
        } else {
            *sum += load(vector_t, &columns[offset], PATCH_SIZE);
        }
    } else if (may_lack) {
        *sum += load_within(vector_t, columns, LINE + tap * WINDOWS + window, COUNT, window, ACROSS.windows);
    } else {
        *sum += load(vector_t, &columns[LINE + tap * WINDOWS + window]);
    }
}

#define IS_PADDED DEEP.is_padded || DOWN.is_padded || ACROSS.is_padded
#define PIECE ${k.stage} / 2

// Copies one tap of every window, a row at a time.
kernel unfold()
{
    <%cpu:staged_tasks>
        ## Along a row, the tap is in the image for the windows from `low` to `high`.
        const index_t shift = tap_point(ACROSS, 0, ${k.at["tap_x"]});
        const index_t low = ceil_div(max(-shift, 0), ACROSS.stride);
        const index_t high = min(ceil_div(max(ACROSS.size - shift, 0), ACROSS.stride), ACROSS.windows);
        for (index_t window_z = 0; window_z < DEEP.windows; ++window_z) {
            const index_t z = tap_point(DEEP, window_z, ${k.at["tap_z"]});
            for (index_t window_y = 0; window_y < DOWN.windows; ++window_y) {
                const index_t y = tap_point(DOWN, window_y, ${k.at["tap_y"]});
                const bool has_row = is_inside(DEEP, z, true) && is_inside(DOWN, y, true);
                for (index_t left = 0; left < ACROSS.windows; left += PIECE) {
                    const index_t size = min(ACROSS.windows - left, PIECE);
                    const index_t begin = ACROSS.pads_start ? max(min(low - left, size), 0) : 0;
                    const index_t end = !has_row ? begin : ACROSS.is_padded ? max(min(high - left, size), begin) : size;
                    make_room(task * WINDOWS + window_at(window_z, window_y, left), size + LANES);
                    if (ACROSS.pads_start) {
                        zero(&staged[filled], begin);
                    }
                    if (!IS_PADDED || begin < end) {
                        const index_t source = PLANE * POINTS + point_at(z, y, (left + begin) * ACROSS.stride + shift);
                        copy_strided(&staged[filled + begin], &image[source], end - begin, ACROSS.stride);
                    }
                    if (IS_PADDED) {
                        zero(&staged[filled + end], size - end);
                    }
                    filled += size;
                }
            }
        }
    </%cpu:staged_tasks>
}

// Writes whole vectors: what it overruns is written later.
void zero(T *to, const size_t count)
{
    for (size_t n = 0; n < count; n += LANES) {
        store(&to[n], (vector_of(T, LANES))0);
    }
}

## Sums the taps that hit one point. Away from the borders, the loops' counts are baked.
inline void fold_point(const index_t point)
{
<% source = k.in_columns(*k.hits.taps, *k.hits.places) %>
    wide_t sum = 0;
    if (${k.hits.is_interior}) {
        <%sums:over summation="${k.p.summation(k.hits.interior_loops)}" running="${['sum']}">
            sum += columns[${source}];
        </%sums:over>
    } else {
        <%sums:over summation="${k.p.summation(k.hits.loops)}" running="${['sum']}">
            sum += columns[${source}];
        </%sums:over>
    }
    image[point] = sum;
}
