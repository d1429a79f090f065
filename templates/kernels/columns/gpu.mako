<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="common" file="common.mako"/>
<%!
    from opsmith.ops.windows.ranges import row_major
    from opsmith.plan.expr import all_of, is_multiple
%>

<%def name="fold()">
    <%gpu:elements>
        ${common.fold_point(c.var("i"))}\
    </%gpu:elements>
</%def>

<%def name="fold_phases()">
    <%gpu:elements>
<%
    *leading, last = g.axes
    rows = [(f"line_{axis.name}", axis.size) for axis in leading]
    at = c.walk("i", ("sheets", planes.size), *rows, ("spans", spans), ("offsets", last.stride), ("seats", warp))
    across = c.let("across", (at["spans"] * warp + at["seats"]) * last.stride + at["offsets"])
    point = c.let("point", at.before("spans") * last.size + across)
%>\
        ${c.declare(point)}
        if (${across < last.size}) {
            ${common.fold_point(point)}\
        }
    </%gpu:elements>
</%def>

<%def name="unfold()">
    <%gpu:elements>
<%
    *leading, last = g.axes
    spans = [*((f"tap_{axis.name}", axis.taps) for axis in leading), ("runs", runs), *((f"window_{axis.name}", axis.windows) for axis in g.axes)]
    at = c.walk("i", planes, *spans)
    plane, windows = c.let("plane_number", at.offset("plane")), [at[f"window_{axis.name}"] for axis in g.axes]
    steps = last.taps if runs == 1 else run
    taps = [*(at[f"tap_{axis.name}"] for axis in leading), at["runs"] * run + (0 if steps == 1 else c.var("step"))]
    point = [c.let(axis.name, window * axis.stride + tap * axis.dilation - axis.before) for axis, window, tap in zip(g.axes, windows, taps)]
    inside = all_of(*(all_of(axis.before == 0 or x >= 0, x < axis.size) for axis, x in zip(g.axes, point) if axis.is_padded))
    source = f"image[{c(plane * g.points + row_major(point, [axis.size for axis in g.axes]))}]"
%>\
        ${c.declare(plane, *windows, *taps, *point[:-1])}
    % if steps != 1:
        #pragma unroll
        for (int step = 0; step < ${steps}; ++step) {
    % endif
            <%loops:when test="${runs == 1 or is_multiple(last.taps, run) or taps[-1] < last.taps}">
                ${c.declare(point[-1])}
                columns[${common.offset_of(plane, taps, windows)}] = ${source if inside is True else f"{c(inside)} ? {source} : 0"};
            </%loops:when>\
    % if steps != 1:
        }
    % endif
    </%gpu:elements>
</%def>
