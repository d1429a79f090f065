<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="common" file="common.mako"/>
<%!
    from functools import partial

    from opsmith.ops.launching import LANES
    from opsmith.plan.expr import is_multiple, minimum
%>

<%def name="points()">
    <%cpu:each_task>
        ${common.one_output(task, 1)}\
    </%cpu:each_task>
</%def>

<%def name="channels()">
    <%call expr="cpu.staged_tasks(p.dtype, 'out')">
<%
    at = c.walk(task, p.planes, *common.spans(), ("chunks", chunks))
    plane = c.let("plane_number", at.offset("plane"))
    left, size = c.piece("left", "size", at["chunks"], chunk, p.channels)
    start, done = c.let("start", at.before("chunks") * p.channels + left), c.var("done")
    ranges = common.locate(at, plane)
%>\
        ${c.declare(left, size, *(at[name] for name, _ in common.spans()))}
        <%call expr="cpu.stage_run(p.dtype, 'out', start, size, 0)">
            <%call expr="windows.split(ranges)" args="counts">
            <% n = c.let("n", done if is_multiple(size, LANES) else minimum(done, size - LANES)) %>\
            #pragma unroll ${unroll}
            for (${c.index} done = 0; done < ${size}; done += ${LANES}) {
                ${c.declare(n)}
                ${common.gather(c.lanes(LANES), 1, at, ranges, plane, left + n, start + n, ("staged", c.var("filled") + n), partial(windows.nest, counts=counts))}\
            }
            </%call>\
        </%call>\
    </%call>
</%def>
