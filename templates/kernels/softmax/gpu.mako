#include "gpu.mako"
#include "segments/gpu_owners.mako"
#include "softmax/common.mako"

#define PACK lanes(pack_t)
#define PACKS ${k.packs}
typedef like(pack_t, wide_t) statistics_t;

// Writes each row, from its own values and its segment's statistics.
kernel scale()
{
    shared index_t bracket[2];
    const index_t first = first_element(), group_first = group_id * (WORK * GROUP_SIZE);
    pack_t values[WORK], results[WORK];
    <%gpu:each_clamped>
        const index_t row = divide(i, PACKS), column = (i - row * PACKS) * PACK;
        values[n] = load(pack_t, IS_GRADIENT ? &grad[AT(row, column).grad] : &data[AT(row, column).data]);
        if (IS_GRADIENT) {
            results[n] = load(pack_t, &result[AT(row, column).result]);
        }
    </%gpu:each_clamped>
    bracket_segments(divide(group_first, PACKS), divide(group_first + WORK * GROUP_SIZE - 1, PACKS));
    index_t owners[WORK];
    <%gpu:each_clamped>
        find_owner(&owners[n], divide(i, PACKS));
    </%gpu:each_clamped>
    <%gpu:each>
        pack_t answers = 0;
        if (owners[n] >= 0) {
            const index_t own = owners[n] * WIDTH + (i - divide(i, PACKS) * PACKS) * PACK;
            const statistics_t centres = load(statistics_t, IS_GRADIENT ? &dots[own] : &peaks[own]);
            const statistics_t factors = IS_GRADIENT ? 0 : load(statistics_t, &scales[own]);
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                const wide_t gap = values[n].at[m] - centres.at[m];
                answers.at[m] = IS_GRADIENT ? results[n].at[m] * gap : exponential(gap) * factors.at[m];
            }
        }
        store(&out[i * PACK], answers);
    </%gpu:each>
}
