## What a pool's `cpu` kernels share.
#include "cpu.mako"
#include "sums.mako"
#include "pool/common.mako"

## The task's part of a row, or of the channels: `size` of them, from `start`.
#define RUN ${k.run}
#define CAPACITY ${k.capacity}
#define UNROLL ${k.unroll}

## Where a vector starts among `count` elements. The last may overlap the one before.
inline index_t overlapping(const index_t done, const index_t count)
{
    return is_multiple(count, LANES) ? done : min(done, count - LANES);
}

## For an average's gradient: adds to `row` the shares of the windows from `begin` to `end`, in
## each line of windows over the task's points. `row` starts at the window `lowest`.
inline void add_lines(wide_t *row, const index_t lowest, const index_t begin, const index_t end)
{
    <%sums:nest loops="${k.nest.loops}">
        const index_t line = PLANE * WINDOWS + THIS_LINE * ACROSS.windows;
        for (index_t n = begin; n < end; ++n) {
            row[n - lowest] += grad[line + n] / (wide_t)DIVISOR_AT(n);
        }
    </%sums:nest>
}
