## A transposed convolution as a plain one, whose filters are the phases of its own. Each window
## has a cell of outputs, one for each phase. See ops/conv/subpixel.py.
#include "conv/common.mako"
#include "conv/gpu_filters.mako"

#define SUBPIXEL ${k.p.is_subpixel}
#define OWN_FILTERS ${k.p.own_filters}
#define PHASE_OF ${k.p.phase_of}  // splits a filter's number into its own `filter`, and `z`, `y` and `x`
#define WEIGHT_OF ${k.p.weight_of}

## An axis has the `size` of the output, and the spec's `stride`.
#define SPREAD_Z ${k.p.spread.axes[0]}
#define SPREAD_Y ${k.p.spread.axes[1]}
#define SPREAD_X ${k.p.spread.axes[2]}

## Writes the `sums` of the filters from `first`, for the window at `place` in a sample. A pack has
## neighbouring phases of x. If it `is_whole`, all of the filters exist.
inline void write_phases(auto sums, const index_t first, const index_t sample, const index_t place, const bool is_whole)
{
    const auto at = ${k.p.cell_at}(place);
    #pragma unroll
    for (int m = 0; m < BLOCK; m += lanes(output_pack_t)) {
        const index_t filter = first + m;
        const auto phase = PHASE_OF(filter);
        const index_t output_z = at.z * SPREAD_Z.stride + phase.z - ${k.p.cuts[0]};
        const index_t output_y = at.y * SPREAD_Y.stride + phase.y - ${k.p.cuts[1]};
        const index_t output_x = at.x * SPREAD_X.stride + phase.x - ${k.p.cuts[2]};
        if ((is_whole || filter < FILTERS) && is_kept(SPREAD_Z, output_z) && is_kept(SPREAD_Y, output_y)
                && is_kept(SPREAD_X, output_x)) {
            const index_t channel = OWN_GROUP * OWN_FILTERS + phase.filter;
            const index_t plane = sample * GROUPS * OWN_FILTERS + channel;
            const index_t output = ((plane * SPREAD_Z.size + output_z) * SPREAD_Y.size + output_y) * SPREAD_X.size + output_x;
            output_pack_t results;
            #pragma unroll
            for (int j = 0; j < lanes(output_pack_t); ++j) {
                finish(&results.at[j], sums[m + j], output + j, channel);
            }
            store(&out[output], results);
        }
    }
}

## Whether an output of a cell is left once the padding is cut off.
inline bool is_kept(auto axis, const index_t output)
{
    return surely(axis.stride == 1)
        || (is_multiple(axis.before, axis.stride) ? is_multiple(axis.size, axis.stride) || output < axis.size
            : output >= 0 && output < axis.size);
}
