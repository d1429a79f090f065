## What a pool's `gpu` kernels share. A thread takes PACK neighbouring channels, from CHANNEL.
#include "pool/common.mako"

#define PACK lanes(pack_t)
#define CHANNEL ${k.at["channels"]} * PACK
typedef like(pack_t, int64_t) int64_pack_t;

## As `store_window`, but an average multiplies by a reciprocal, which neighbouring outputs can share.
inline void store_pooled(auto to, const wide_t pooled, auto divisor, const index_t output, const index_t channel)
{
    if (AVERAGES) {
        store_output(to, pooled * (1 / (wide_t)divisor), output, channel);
    } else {
        store_window(to, pooled, 1, output, channel);
    }
}

## Rounds PACK sums to the output's type, and stores them at `to` as one pack.
inline void store_rounded(auto to, const wide_t *totals)
{
    pack_t results;
    #pragma unroll
    for (int m = 0; m < PACK; ++m) {
        store(PACK == 1 ? to : &results.at[m], totals[m]);
    }
    if (PACK > 1) {
        store(to, results);
    }
}
