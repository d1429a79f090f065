## Copying a tile of the input into private memory, and writing its sums out.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>
<%!
    from types import SimpleNamespace

    from opsmith.plan.expr import ceil_div, equal, is_multiple, minimum, round_up
%>

## Declares where this task's tile is. Its rows are rounded up to `height` for the copy.
<%def name="locate(chunks=1, height=1)"><%
    z, y, x = p.g.axes
    at = c.walk(task, ("samples", p.batch), ("groups", p.groups), ("window_z", z.windows), ("bands", tile.bands), ("spans", tile.spans), ("chunks", chunks))
    top, rows = c.piece("top", "rows", at["bands"], tile.rows, y.windows)
    left, columns = c.piece("left", "columns", at["spans"], tile.row_vectors * tile.lanes, x.windows)
    row_vectors = tile.row_vectors if tile.spans == 1 else c.let("used_vectors", ceil_div(columns, tile.lanes))
    here = SimpleNamespace(
        group=at["groups"],
        plane_group=at.before("window_z"),
        window_z=at["window_z"],
        chunk=at["chunks"],
        top=top,
        rows=rows,
        left=left,
        columns=columns,
        row_vectors=row_vectors,
        lines=c.let("lines", p.lines.span_of(round_up(rows, height))),
        stays=is_multiple(y.windows, height),
        start=c.let("start", left * x.stride - x.before),
        length=c.let("length", row_vectors * tile.lanes + tile.halo),
    )
    context.write(c.declare(here.plane_group, here.group, here.window_z, top, rows, here.lines, left, here.start, here.length) + "\n")
    return here
%></%def>

## Copies the line at `source`, and prefetches the one at `ahead`.
<%def name="copy_line(target, source, start, length, ahead)">\
<%
    v, x, n = c.lanes(tile.lanes), p.g.axes[2], c.var("n")
    within = lambda point: v.call("windows:load_within", "x", source + point, x_count, point, x.size, of=p.dtype, to=p.wide, index=c.index_dtype)
    keep = lambda phase, value: v.store("tile", target + phase * tile.pitch + n, value, p.wide, p.wide)
    strides = [stride for stride in (1, 2) if equal(x.stride, stride) is not False]
    branches = [*strides, *[None] * (x.stride not in (1, 2))]
%>\
    ${c.declare(ahead if strides else 0)}
% for stride in branches:
    % if len(branches) > 1:
    ${"" if loop.first else "} else "}${f"if ({c(equal(x.stride, stride))}) " if stride else ""}{
    % endif
    % if stride:
    ${"#pragma unroll" if (length <= tile.lanes * 8) is True else c.nothing}
    for (${c.index} n = 0; n < ${length}; n += ${tile.lanes}) {
        ${c.nothing if ahead is None else c.prefetch(c.at("x", ahead + n * stride))}
        % if stride == 1:
        ${keep(0, within(start + n))}
        % else:
        const ${v.type(p.wide)} low = ${within(start + n * 2)};
        const ${v.type(p.wide)} high = ${within(start + n * 2 + tile.lanes)};
        ${keep(0, f"({v.type(p.wide)})(low.even, high.even)")}
            % if tile.phases != 1:
        <%call expr="loops.when(tile.phases > 1)">
            ${keep(1, f"({v.type(p.wide)})(low.odd, high.odd)")}
        </%call>\
            % endif
        % endif
    }
    % else:
    <%loops:over name="phase" end="${tile.phases}" args="phase">
        for (${c.index} n = 0; n < ${length}; ++n) {
            <% point = c.let("point_x", start + n * x.stride + phase) %>\
            ${c.declare(point)}
            tile[${target + phase * tile.pitch + n}] = ${common.load_or_zero(common.inside(x, point, False), source + point)};
        }
    </%loops:over>\
    % endif
% endfor
    ${"}" if len(branches) > 1 else c.nothing}
</%def>

## Copies `count` slices from `first` into `tile`, with zeros for the padding.
<%def name="copy_slices(here, first, count, fetches=False)">\
<% v = c.lanes(tile.lanes) %>\
    <%loops:over name="slice" end="${count}" args="slice">
        <%loops:over name="line" end="${here.lines}" args="line">
<%
    is_inside, source = common.find_line(here.plane_group, here.window_z, here.top, c.let("input_slice", first + slice), line, here.stays)
    source, target = c.let("source", source), c.let("target", slice * tile.slice_size + line * tile.line_size)
%>\
            ${c.declare(is_inside, target)}
        % if is_inside is not True:
            if (${is_inside}) {
        % endif
<%
    # The hardware does not follow the short runs of many channels.
    further = source + here.left * p.g.axes[2].stride
    ahead = c.let("ahead", further + minimum(p.g.points, (x_count - further) // 2) * 2) if fetches else None
%>\
                ${c.declare(source)}
                ${copy_line(target, source, here.start, here.length, ahead)}\
        % if is_inside is not True:
            } else {
                for (${c.index} n = 0; n < ${tile.line_size}; n += ${tile.lanes}) {
                    ${v.store("tile", target + c.var("n"), v.constant(p.wide, 0), p.wide, p.wide)}
                }
            }
        % endif
        </%loops:over>\
    </%loops:over>\
</%def>

## Writes `totals`, the sums of filter `number` of the group.
<%def name="write_sums(here, number)">\
<%
    (z, y, x), rows, columns = p.g.axes, here.rows, here.columns
    output = c.let("output", (((here.plane_group * p.filters + number) * z.windows + here.window_z) * y.windows + here.top) * x.windows + here.left)
    channel = c.let("output_channel", here.group * p.filters + number)
    v, one, wide, n, row = c.lanes(tile.lanes), c.lanes(1), p.wide, c.var("n"), c.var("row")
    size, target = c.let("size", rows * columns), "results" if p.dtype.is_half else "totals"
    # An operand of the output's shape cannot be read past its end.
    is_exact = any(item.operand == "full" for item in p.post_ops.steps) and not is_multiple(columns, tile.lanes)
    passes = [(v, 0, n + tile.lanes <= size), (one, size - size % tile.lanes, n < size)] if is_exact else [(v, 0, n < size)]
%>\
    ${c.declare(size, output, channel if any(item.operand == "channel" for item in p.post_ops.steps) else 0)}
% if tile.rows != 1 and not is_multiple(x.windows, tile.lanes):
    <%call expr="loops.when(columns < tile.row_vectors * tile.lanes)">
        // Closes the gaps that whole vectors left between the rows.
        for (${c.index} row = 1; row < ${rows}; ++row) {
            for (${c.index} n = 0; n < ${columns}; n += ${tile.lanes}) {
                ${v.store("totals", row * columns + n, v.load("totals", row * tile.row_vectors * tile.lanes + n, wide, wide), wide, wide)}
            }
        }
    </%call>\
% endif
% for part, start, test in passes if p.post_ops or p.dtype.is_half else ():
    for (${c.index} n = ${start}; ${test}; ${"++n" if part is one else f"n += {tile.lanes}"}) {
    % if p.post_ops:
        ${c.include("post_ops.mako:apply", v=part, ops=p.post_ops, value=part.load("totals", n, wide, wide), output=output + n, channel=channel, channel_step=0)}
    % endif
        ${part.store(target, n, "result" if p.post_ops else part.load("totals", n, wide, wide), wide, p.dtype)}
    }
% endfor
    ${cpu.write(p.dtype, c.at("out", output), target, size)}\
</%def>
