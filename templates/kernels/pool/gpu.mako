<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="st" file="/kernels/reduce/state.mako"/>
<%namespace name="common" file="common.mako"/>
<%!
    from opsmith.ops.windows.ranges import points_of, row_major
    from opsmith.plan.expr import maximum, minimum, product
%>

<%def name="points()">
    <%gpu:elements>
        ${common.one_output(c.var("i"), lanes)}\
    </%gpu:elements>
</%def>

<%def name="sliding()">
    <%gpu:elements>
<%
    v, (*leading, last), how, wide = c.lanes(1), g.axes, p.reducer.reduction.how, p.wide
    at = c.walk("i", p.planes, *common.spans()[:-1], ("slides", slides), ("channels", p.channels))
    plane, channel = c.let("plane_number", at.offset("plane")), at["channels"]
    here = [at[f"window_{axis.name}"] for axis in leading]
    ranges = [points_of(c, axis, window) for axis, window in zip(leading, here)]
    left = c.let("left", at["slides"] * lanes)
    start, identity = c.let("start", left - last.before), v.identity(how, wide, p.dtype)
    tap, k = c.var("tap"), c.var("k")
    end = c.let("end", minimum(last.taps + (lanes - 1), last.size - start))
%>\
        ${c.declare(plane, channel, left, start, end, *(value for steps in ranges for value in steps.values))}
        ${st.start(v, "shared")}
        ${common.array(v, lanes, wide, "total", identity)}
    % if carries:
        ${common.array(v, lanes, wide, "carry", v.constant(wide, 0))}
    % endif
        <%call expr="windows.nest(leading, ranges)" args="numbers">
<%
    line = row_major([steps.at(n) for steps, n in zip(ranges, numbers)], [axis.size for axis in leading])
    offset = (plane * g.points + line * last.size + start + tap) * p.channels + channel
%>\
            for (${c.index} tap = ${0 if last.before == 0 else maximum(last.before - left, 0)}; tap < ${end}; ++tap) {
                const ${wide} value = ${v.load("x", offset, p.dtype, wide)};
                ${st.fresh(v, "term", total=st.term(v, "value"))}
                if (tap >= ${lanes - 1} && tap < ${last.taps}) {  // in all of the windows
                    ${st.absorb(v, "shared", "term")}
                    continue;
                }
                #pragma unroll
                for (int k = 0; k < ${lanes}; ++k) {
                    if (tap >= k && tap < ${k + last.taps}) {
                        ${common.take(v, "total[k]", "term.total", carries and "carry[k]")}
                    }
                }
            }
        </%call>\
<%
    divisor = 1
    if p.kind == "avg":
        divisor = product(common.divisor_along(*given) for given in zip(leading, here, ranges)) * common.divisor_along(last, left + k)
    result = common.pooled(v, "sum", f"({c(wide)})({c(divisor)})")
    output = c.let("output", (at.before("slides") * last.windows + left + k) * p.channels + channel)
%>\
        #pragma unroll
        for (int k = 0; k < ${lanes}; ++k) {
            if (${left + k < last.windows}) {
                ${c.declare(divisor, output)}
                const ${wide} sum = ${v.combine(how, wide, "total[k]", "shared.total")};
            % if p.post_ops:
                ${common.with_post_ops(v, result, output, plane, channel)}\
            % endif
                ${v.store("out", output, "result" if p.post_ops else result, wide, p.dtype)}
            }
        }
    </%gpu:elements>
</%def>
