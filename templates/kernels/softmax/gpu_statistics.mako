## What the segments' kernels read and write for a softmax, in place of their own functions.
#include "softmax/common.mako"

inline auto source_values(typename T, const index_t row, const index_t column)
{
    return IS_GRADIENT
        ? products(T, load(like(T, typeof(grad[0])), &grad[AT(row, column).grad]),
                   load(like(T, typeof(grad[0])), &result[AT(row, column).result]))
        : load(T, &data[AT(row, column).data]);
}

Q products(typename Q, const P a, const P b)
{
    Q each;
    #pragma unroll
    for (int m = 0; m < lanes(P); ++m) {
        each.at[m] = a.at[m] * b.at[m];
    }
    return each;
}

inline void write_run(const state_t *states, const index_t run, const index_t length, const index_t column)
{
    like(pack_t, wide_t) centres, factors;
    #pragma unroll
    for (int m = 0; m < lanes(pack_t); ++m) {
        centres.at[m] = IS_GRADIENT ? states[m].total : states[m].peak;
        if (!IS_GRADIENT) {
            factors.at[m] = scale_of(states[m].peak, states[m].total);
        }
    }
    if (IS_GRADIENT) {
        store(&dots[run * WIDTH + column], centres);
    } else {
        store(&peaks[run * WIDTH + column], centres);
        store(&scales[run * WIDTH + column], factors);
    }
}
