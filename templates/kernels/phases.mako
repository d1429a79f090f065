## The row of a ByPhase kernel. Points a stride apart have one `phase`: they take the same taps from
## adjacent windows, so a vector holds those.
#include "cpu.mako"
#include "sums.mako"
#include "windows.mako"

## The task's points: `size` of them, from `start`.
#define RUN ${k.run}

## Appends the run, which starts at `output`, to `staged`. The kernel's own template has
## `add_term(sum, may_lack, tap, window)`, which adds one tap of a vector of windows to a sum.
## If it `is_zero_filled`, windows that do not exist can be read too.
inline void stage_by_phase(const index_t output, constexpr bool is_zero_filled)
{
    make_room(output, RUN.size + ACROSS.stride * LANES);
    const index_t steps = ceil_div(RUN.size, ACROSS.stride);
    for (index_t phase = 0; phase < ${k.passes.end}; ++phase) {
        #pragma unroll ${k.unroll if k.unroll > 1 else 0}
        for (index_t j = 0; j < steps; j += LANES) {
            vector_t sum0 = 0, sum1 = 0;
            if (is_zero_filled || ${k.windows_exist}) {
                add_terms(false);
            } else {
                add_terms(true);
            }
            if (is_baked(ACROSS.stride) && ACROSS.stride == 1) {
                store(&staged[filled + j], sum0);
            } else if (${k.sums} == 2) {
                store(&staged[filled + j * 2], zip(vector_t, lo(sum0), lo(sum1)));
                store(&staged[filled + j * 2 + LANES], zip(vector_t, hi(sum0), hi(sum1)));
            } else {
                typeof(staged[0]) rounded[LANES];
                store(rounded, sum0);
                #pragma unroll
                for (int n = 0; n < LANES; ++n) {
                    staged[filled + (j + n) * ACROSS.stride + phase] = rounded[n];
                }
            }
        }
    }
    filled += RUN.size;
}

## Into the caller's `sum0`, and into `sum1` where one pass takes two phases.
inline void add_terms(constexpr bool may_lack)
{
    <%sums:over summation="${k.summation}" running="${['sum0', 'sum1'][: k.sums or 1]}">
    % for term in k.terms:
        add_term(&sum${term.phase}, may_lack, ${term.tap}, ${term.window});
    % endfor
    </%sums:over>
}
