<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="rows()">
<% tap = c.var("tap"); source, used = k.read(n), k.input_of(m, tap) %>
    // Sums ${k.outputs} neighbouring outputs, from packs of the inputs that they share.
    <%gpu:elements>
        ${k.wide} sums[${k.outputs}] = {0};
        <%loops:nest loops="${k.lines}">
            ${k.pack} packs[${k.loads}];
            #pragma unroll
            for (int n = 0; n < ${k.loads}; ++n) {
                packs[n] = ${gpu.read(k.pack, k.x, source.offset, source.is_inside)};
            }
            #pragma unroll
            for (int tap = 0; tap < ${k.axes[2].taps}; ++tap) {
                const ${k.wide} weight = ${c.load(k.weights, k.weight_at(tap), k.wide)};
                #pragma unroll
                for (int m = 0; m < ${k.outputs}; ++m) {
                    <%loops:when test="${used.is_inside}">
                        const int input = ${used.offset};
                        sums[m] += weight * ${c.convert(f"packs[input / {k.pack.size}].at[input % {k.pack.size}]", k.p.dtype, k.p.wide)};
                    </%loops:when>
                }
            }
        </%loops:nest>
        <%loops:unrolled name="n" count="${k.outputs // k.pack.size}" args="n">
            <% output = let("output", i * k.outputs + n * k.pack.size) %>
            ${k.pack} results;
            #pragma unroll
            for (int m = 0; m < ${k.pack.size}; ++m) {
                ${common.finish_into(private("results.at", k.p.dtype), m, c.var("sums")[n * k.pack.size + m], output + m, k.own_channel)}
            }
            ${gpu.write(k.pack, k.out, output, "results")}
        </%loops:unrolled>
    </%gpu:elements>
</%def>
