## Wide windows that lie apart. Vectors run along each one's own points, straight from the input.
#include "cpu.mako"
#include "windows.mako"
#include "pool/cpu_common.mako"
#include "pool/forward.mako"

## The task's rows of windows, and the points that are added with no carry.
#define BAND ${k.band}
#define BLOCK ${k.block}

// Pools each window along its lines.
kernel along()
{
    <%cpu:each_task>
        const auto deep = ${k.points_of}(DEEP, ${k.at["window_z"]});
        for (index_t row = BAND.start; row < BAND.start + BAND.size; ++row) {
            const auto down = ${k.points_of}(DOWN, row);
            for (index_t j = RUN.start; j < RUN.start + RUN.size; ++j) {
                const auto across = ${k.points_of}(ACROSS, j);
                const bool is_joined = ${k.may_join} && across.count == ACROSS.size;  // whole lines make one
                const index_t lines = is_joined ? 1 : down.count;
                const index_t length = is_joined ? down.count * ACROSS.size : across.count;
                const index_t output = PLANE * WINDOWS + window_at(${k.at["window_z"]}, row, j);
                wide_t pooled = identity(FOLD);
                if (length < LANES) {
                    pool_points(&pooled);
                } else {
                    pool_vectors(&pooled);
                }
                if (TRACKS) {
                    store_place(pooled);
                }
                store_window(&out[output], pooled, DIVISOR_AT(row, j), output, 0);
            }
        }
    </%cpu:each_task>
}

## The rest are of the kernel's window. This runs its body for each line, which starts at the point
## `start` of the plane, and at `line` in the input.
<%def name="each_line()">
    for (index_t nz = 0; nz < deep.count; ++nz) {
        for (index_t ny = 0; ny < lines; ++ny) {
            const index_t start = point_at(deep.at(nz), down.at(ny), across.first);
            const index_t line = PLANE * POINTS + start;
            ${caller.body()}
        }
    }
</%def>

inline void pool_points(wide_t *pooled)
{
    wide_t carry = 0;
    <%self:each_line>
        wide_t part = identity(FOLD);
        for (index_t n = 0; n < length; ++n) {
            part = FOLD(part, term_of(load(wide_t, &x[line + n])));
        }
        take(pooled, &carry, part);
    </%self:each_line>
}

inline void pool_vectors(wide_t *pooled)
{
    const index_t whole = length - length % LANES;
    vector_t totals = identity(FOLD), carries = 0;
    <%self:each_line>
        vector_t part = identity(FOLD);
        if (whole < length) {
            // The last vector overlaps the one before, so only its new lanes count.
            const vector_t last = term_of(load(vector_t, &x[line + length - LANES]));
            part = (like(vector_t, int)){LANE} < (int)(whole + LANES - length) ? part : last;
        }
        for (index_t from = 0; from < whole; from += BLOCK) {
            const index_t end = min(from + BLOCK, whole);
            for (index_t n = from; n < end; n += LANES) {
                look_ahead(&x[line + n]);
                part = FOLD(part, term_of(load(vector_t, &x[line + n])));
            }
            take(&totals, &carries, part);
            part = identity(FOLD);
        }
    </%self:each_line>
    *pooled = fold_lanes(FOLD, totals);
}

## Finds the first point that the maximum does not beat.
inline void store_place(const wide_t best)
{
    index_t best_at = -1;
    <%self:each_line>
        if (best_at < 0) {
            index_t n = 0;
            while (n + LANES <= length && !any(!wins(FOLD, (vector_t)best, load(vector_t, &x[line + n])))) {
                n += LANES;
            }
            while (n < length && wins(FOLD, best, load(wide_t, &x[line + n]))) {
                ++n;
            }
            best_at = n < length ? start + n : -1;
        }
    </%self:each_line>
    store_index(output, 0, best_at);
}
