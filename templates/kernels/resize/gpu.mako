#include "gpu.mako"
#include "resize/common.mako"
#include "resize/tables.mako"

#define PACK lanes(pack_t)

// Lists each point's taps and their weights, along each axis.
kernel tabulate()
{
    <%gpu:elements>
        fill_entry(i);
    </%gpu:elements>
}

// Blends each output from its box of inputs.
kernel points()
{
    <%gpu:elements>
        const index_t plane = ${k.at["planes"]}, channel = ${k.at["packs"]} * PACK;
        const index_t at_z = ${k.at["z"]}, at_y = ${k.at["y"]}, at_x = ${k.at["x"]};
        <%common:blend_box kind="wide_t" parts="PACK">
            const pack_t loaded = load(pack_t, &SOURCE[from + channel]);
            <%common:each parts="PACK">values[m] = loaded.at[m];</%common:each>
        </%common:blend_box>
        pack_t results;
        <%common:each parts="PACK">store_outputs(&results.at[m], totals[m], i * PACK + m, plane);</%common:each>
        store(&out[i * PACK], results);
    </%gpu:elements>
}
