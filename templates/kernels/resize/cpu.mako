#include "converting.mako"
#include "cpu.mako"
#include "resize/common.mako"
#include "resize/tables.mako"

#define VECTORS ${k.vectors}
#define STRIP (VECTORS * LANES)
#define CHUNK ${k.chunk}

// Lists each point's taps and their weights, along each axis.
kernel tabulate()
{
    <%cpu:each_task>
        fill_entry(task);
    </%cpu:each_task>
}

// Blends each output from its box of inputs, a strip of channels at a time.
kernel points()
{
    const bool is_streamed = ${k.streaming} && can_stream(out) && CHANNELS % STRIP == 0;
    <%cpu:each_task>
        const index_t out_line = task / ${k.chunks}, left = task % ${k.chunks} * CHUNK;
        const index_t sheet = out_line / DOWN.written, at_y = out_line % DOWN.written;
        const index_t plane = sheet / DEEP.written, at_z = sheet % DEEP.written;
        for (index_t at_x = left; at_x < min(left + CHUNK, ACROSS.written); ++at_x) {
            const index_t point = (out_line * ACROSS.written + at_x) * CHANNELS;
            for (index_t strip = 0; strip < CHANNELS; strip += STRIP) {
                <%common:blend_box kind="vector_t" parts="${k.vectors}">
                    <%common:each parts="${k.vectors}">
                        values[m] = load(vector_t, &SOURCE[from + channel_of(strip, m)]);
                        look_ahead(&SOURCE[from + strip + m * LANES]);
                    </%common:each>
                </%common:blend_box>
                <%common:each parts="${k.vectors}">
                    const index_t output = point + channel_of(strip, m);
                    typeof(out[0]) results[LANES];
                    store_outputs(&results[0], totals[m], output, plane);
                    const auto stored = load(like(vector_t, typeof(out[0])), &results[0]);
                    put(&out[output], &stored, 1, is_streamed);
                </%common:each>
            }
        }
    </%cpu:each_task>
}

## Of vector `m` in a strip. Vectors past the last channel overlap those before them.
inline index_t channel_of(const index_t strip, const index_t m)
{
    return is_multiple(CHANNELS, STRIP) ? strip + m * LANES : min(strip + m * LANES, CHANNELS - LANES);
}
