<%namespace name="windows" file="/kernels/windows.mako"/>
<%!
    from opsmith.ops.windows.ranges import row_major, windows_of

    def column_offset(g, plane, taps, windows):
        tap = row_major(taps, [axis.taps for axis in g.axes])
        return (plane * g.taps + tap) * g.windows + row_major(windows, [axis.windows for axis in g.axes])
%>

## One point of col2im, where `i` counts the image's elements.
<%def name="fold_point(i)">\
<%
    at = c.walk(i, planes, *((axis.name, axis.size) for axis in g.axes))
    plane = c.let("plane_number", at.offset("plane"))
    ranges = [windows_of(c, axis, at[axis.name]) for axis in g.axes]
%>\
    ${c.declare(plane, *(value for steps in ranges for value in (*steps.values, steps.tap)))}
    ${wide} sum = 0;
    <%call expr="windows.split_nest(g.axes, ranges)" args="numbers">
<%
    taps = [steps.tap + n * steps.tap_step for steps, n in zip(ranges, numbers)]
    offset = column_offset(g, plane, taps, [steps.at(n) for steps, n in zip(ranges, numbers)])
%>\
        sum += ${c.convert(f"columns[{c(offset)}]", dtype, wide)};
    </%call>\
    image[${i}] = ${c.convert("sum", wide, dtype)};
</%def>

<%def name="offset_of(plane, taps, windows)"><% return column_offset(g, plane, taps, windows) %></%def>
