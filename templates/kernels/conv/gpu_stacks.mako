## Depthwise filters under any window. A stack's layers are input channels, and a pack has one
## tap's weights for them.
#include "gpu.mako"
#include "stacks.mako"
#include "sums.mako"
#include "conv/common.mako"

#define TAPS ${k.taps}
#define BOTTOM ${k.stacks.bottom(k.at["stacks"])}  // the first of the stack's input channels
#define CHANNEL ((BOTTOM + layer) * FILTERS + ${k.at["own_filters"]})  // of the output

// Sums one window of ${k.stacks.layers} channels, whose weights are in shared memory.
kernel stacks()
{
    shared pack_t staged_weights[${k.capacity}];  // for each tap
    const index_t task = group_id, thread = local_id;
    #pragma unroll 1
    for (index_t slot = thread; slot < TAPS * LAYERS; slot += GROUP_SIZE) {
        const index_t tap = slot / LAYERS, layer = slot % LAYERS;
        staged_weights[tap].at[layer] = weights[CHANNEL * TAPS + tap];
    }
    barrier();

    const index_t first = ${k.at["tiles"]} * GROUP_SIZE * WORK + thread;
    <%gpu:each>
        const auto at = WINDOW_AT(i);
        wide_t sums[LAYERS] = {0};
        ## For each `nz`, `ny` and `nx`.
        <%sums:nest loops="${k.loops}">
            const index_t point_z = ALONG_Z.at(nz), point_y = ALONG_Y.at(ny), point_x = ALONG_X.at(nx);
            const pack_t tap = staged_weights[tap_offset(0, ALONG_Z.tap_at(nz), ALONG_Y.tap_at(ny), ALONG_X.tap_at(nx))];
            typeof(x[0]) values[LAYERS] = {0};
            if (has_input(point_z, point_y, point_x)) {
                const auto source = &x[input_offset(at.sample * GROUPS + BOTTOM, point_z, point_y, point_x)];
                <%stacks:each>
                    values[layer] = source[layer * POINTS];
                </%stacks:each>
            }
            <%stacks:each>
                sums[layer] += tap.at[layer] * pinned(values[layer]);
            </%stacks:each>
        </%sums:nest>
        <%stacks:each_own>
            const index_t output = (at.sample * (GROUPS * FILTERS - 1) + CHANNEL) * ${k.p.plane_outputs} + i;
            finish(&out[output], sums[layer], output, CHANNEL);
        </%stacks:each_own>
    </%gpu:each>
}
