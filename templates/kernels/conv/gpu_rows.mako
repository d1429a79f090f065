## Depthwise filters, along rows of whole packs.
#include "gpu.mako"
#include "sums.mako"
#include "conv/common.mako"

#define PACK lanes(pack_t)
#define OUTPUTS ${k.outputs}  // of one thread
#define LOADS ${k.loads}  // of packs, in each line
#define LEAD ${k.lead}  // inputs that are loaded before the thread's own

// Sums ${k.outputs} neighbouring outputs, from packs of the inputs that they share.
kernel rows()
{
    <%gpu:elements>
        const index_t plane = ${k.at.before("own_filters")};
        const index_t channel = channel_of(${k.at["own_filters"]});
        wide_t sums[OUTPUTS] = {0};
        ## For each `nz` and `ny`.
        <%sums:nest loops="${k.lines}">
            const index_t point_z = ALONG_Z.at(nz), point_y = ALONG_Y.at(ny);
            pack_t packs[LOADS];
            #pragma unroll
            for (int n = 0; n < LOADS; ++n) {
                const index_t point_x = ${k.at["runs"]} * PACK * X_AXIS.stride + n * PACK - LEAD;
                packs[n] = has_point(Z_AXIS, point_z) && has_point(Y_AXIS, point_y)
                        && (LEAD == 0 || point_x >= 0) && point_x < X_AXIS.size
                    ? load(pack_t, &x[input_offset(plane, point_z, point_y, point_x)]) : 0;
            }
            #pragma unroll
            for (int tx = 0; tx < SPEC_X.taps; ++tx) {
                ## A group has one input channel, so transposed weights lie in the same order.
                const wide_t weight =
                    weights[tap_offset(channel, ALONG_Z.tap_at(nz), ALONG_Y.tap_at(ny), tx)];
                #pragma unroll
                for (int m = 0; m < OUTPUTS; ++m) {
                    if (!TRANSPOSED) {
                        const int input = point_of(X_AXIS, m, tx) + LEAD;
                        sums[m] += weight * pinned(packs[input / PACK].at[input % PACK]);
                    } else {
                        const int reach =
                            m - tx * SPEC_X.dilation + SPEC_X.before + LEAD * SPEC_X.stride;
                        if (reach % SPEC_X.stride == 0) {
                            const int input = reach / SPEC_X.stride;
                            sums[m] += weight * pinned(packs[input / PACK].at[input % PACK]);
                        }
                    }
                }
            }
        </%sums:nest>
        #pragma unroll
        for (index_t n = 0; n < OUTPUTS / PACK; ++n) {
            const index_t output = i * OUTPUTS + n * PACK;
            pack_t results;
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                finish(&results.at[m], sums[n * PACK + m], output + m, channel);
            }
            store(&out[output], results);
        }
    </%gpu:elements>
}
