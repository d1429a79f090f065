## What a pool's `gpu` kernels share. A thread takes PACK neighbouring channels, from CHANNEL.
#include "pool/common.mako"

#define PACK lanes(pack_t)
#define CHANNEL ${k.at["channels"]} * PACK
typedef like(pack_t, int64_t) index_pack_t;

## Where channel `m` of `out[output]` is put: in a pack, which `store_results` then stores whole.
## A single channel goes straight to `out`.
inline auto slot(pack_t *results, const int m, const index_t output)
{
    return PACK == 1 ? &out[output] : &results->at[m];
}

inline void store_results(const pack_t results, const index_t output)
{
    if (PACK > 1) {
        store(&out[output], results);
    }
}

## Rounds the PACK sums of a gradient, and stores them at `out[output]`.
inline void store_totals(const wide_t *totals, const index_t output)
{
    pack_t results;
    #pragma unroll
    for (int m = 0; m < PACK; ++m) {
        store(slot(&results, m, output), totals[m]);
    }
    store_results(results, output);
}
