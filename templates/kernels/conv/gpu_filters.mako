## Writing a thread's block of filters, where the channels are last.
#include "conv/common.mako"

typedef ${k.output_pack} output_pack_t;

## Writes the `sums` of the filters from `first`, at `place` in a sample. If it `is_whole`, all exist.
inline void write_filters(auto sums, const index_t first, const index_t sample, const index_t place, const bool is_whole)
{
    #pragma unroll
    for (int n = 0; n < BLOCK; n += lanes(output_pack_t)) {
        if (is_whole || first + n < FILTERS) {
            const index_t output = plane_out(sample, first + n) + place * OUTPUT_STEP;
            finish_pack(output_pack_t, sums, n, output, channel_of(first + n));
        }
    }
}
