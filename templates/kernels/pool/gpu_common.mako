## What a pool's `gpu` kernels share. A thread takes PACK neighbouring channels, from CHANNEL.
#include "pool/common.mako"

#define PACK lanes(pack_t)
#define CHANNEL ${k.at["channels"]} * PACK
typedef like(pack_t, int64_t) int64_pack_t;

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
