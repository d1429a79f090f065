## What the schedules of a convolution share.
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%!
    from opsmith.ops.windows.ranges import row_major
    from opsmith.plan.expr import all_of, is_multiple, minimum
%>

## Whether a coordinate is in the input. `stays` says that it is one of a window that exists.
<%def name="inside(axis, point, stays=True)"><%
    return all_of(axis.before == 0 or point >= 0, (stays and not axis.is_padded) or point < axis.size)
%></%def>

<%def name="point_of(axis, window, tap)"><%
    return c.let(f"point_{axis.name}", window * axis.stride + tap * axis.dilation - axis.before)
%></%def>

## For line `line` of a tile's slice: whether it is in the input, and where it starts there.
<%def name="find_line(plane_group, window_z, top, slice, line, stays)"><%
    z, y, x = p.g.axes
    at = c.walk(slice, ("channels", p.inputs), *((f"tap_{axis.name}", axis.taps) for axis in p.sliced_axes))
    point_z = point_of(z, window_z, at["tap_z"])
    point_y = point_of(y, top + line, at["tap_y"]) if p.slices_y else c.let("point_y", top * y.stride + line - y.before)
    start = row_major([plane_group * p.inputs + at["channels"], point_z, point_y, 0], [0, z.size, y.size, x.size])
    return all_of(inside(z, point_z), inside(y, point_y, stays)), start
%></%def>

## Filter `number` of a group, or its last one where a block of `block` runs past that.
<%def name="existing(number, block)"><%
    return number if is_multiple(p.filters, block) else minimum(number, p.filters - 1)
%></%def>

## Writes `total`, with the bias and the post-ops, to output `output` of channel `channel`.
<%def name="finish(total, output, channel)">\
<%
    one = c.lanes(1)
    value = f"{total} + {one.load('bias', channel, p.dtype, p.wide)}" if p.keys.bias else total
%>\
    ${c.declare(output)}
% if p.post_ops:
    ${c.include("post_ops.mako:apply", v=one, ops=p.post_ops, value=value, output=output, channel=channel)}
% endif
    ${one.store("out", output, "result" if p.post_ops else value, p.wide, p.dtype)}
</%def>

## Window `i`, counted over all blocks of `block` filters, straight from global memory.
## With a block, unrolled taps would hold more addresses than there are registers.
<%def name="one_window(i, block, blocks)">\
<%
    one, g = c.lanes(1), p.g
    at = c.walk(i, ("samples", p.batch), ("groups", p.groups), ("blocks", blocks), *((f"window_{axis.name}", axis.windows) for axis in g.axes))
    here, plane_group = [at[f"window_{axis.name}"] for axis in g.axes], at.before("blocks")
    first = c.let("first_filter", at["blocks"] * block)
%>\
    ${c.declare(plane_group, at["groups"], first, *here)}
    ${p.wide} sums[${block}] = {0};
    <%loops:over name="channel" end="${p.inputs}" unroll="${1}" args="channel">
        <%call expr="windows.nest(g.axes, None, [axis.taps for axis in g.axes], 32 * (block == 1))" args="taps">
<%
    points = [point_of(*given) for given in zip(g.axes, here, taps)]
    is_inside = all_of(*(inside(*given) for given in zip(g.axes, points)))
    offset = row_major([plane_group * p.inputs + channel, *points], [0, *(axis.size for axis in g.axes)])
    tap = row_major([channel, *taps], [0, *(axis.taps for axis in g.axes)])
%>\
            ${c.declare(*points)}
            const ${p.wide} value = ${load_or_zero(is_inside, offset)};
            <%loops:unrolled name="m" count="${block}" args="m">
                sums[${m}] += value * ${one.load("weights", (at["groups"] * p.filters + existing(first + m, block)) * p.filter_size + tap, p.dtype, p.wide)};
            </%loops:unrolled>\
        </%call>\
    </%loops:over>\
    <%loops:unrolled name="m" count="${block}" args="m">
        <%call expr="loops.when(is_multiple(p.filters, block) or first + m < p.filters)">
            <% output = i if block == 1 else row_major([plane_group * p.filters + first + m, *here], [0, *(axis.windows for axis in g.axes)]) %>\
            ${finish(f"sums[{c(m)}]", c.let("output", output), at["groups"] * p.filters + first + m)}\
        </%call>\
    </%loops:unrolled>\
</%def>

<%def name="load_or_zero(is_inside, offset)" buffered="True" filter="trim">
<% value = c.lanes(1).load("x", offset, p.dtype, p.wide) %>
    ${value if is_inside is True else f"{c(is_inside)} ? {value} : {c.literal(p.wide, 0)}"}
</%def>
