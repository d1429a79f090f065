<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="common" file="common.mako"/>
<%!
    from opsmith.ops.launching import LANES
    from opsmith.ops.windows.ranges import row_major, windows_of
    from opsmith.plan.expr import ceil_div, is_multiple, maximum, minimum, product
%>

<%def name="bands()">
    ${p.wide} totals[${capacity}]${f", carries[{capacity}]" * carries};
    <%cpu:each_task>
<%
    first, *rest = g.axes
    at = c.walk(task, p.planes, ("bands", context["bands"]))
    plane = c.let("plane_number", at.offset("plane"))
    top, rows = c.piece("top", "rows", at["bands"], band, first.size)
    # The windows along the first axis that can reach the band.
    if top == 0:
        low, high = 0, first.windows
    elif first.adaptive:
        low, high = top * first.windows // first.size, ceil_div((top + rows) * first.windows, first.size)
    else:
        low = ceil_div(maximum(top + first.before - first.extent + 1, 0), first.stride)
        high = minimum((top + rows - 1 + first.before) // first.stride + 1, first.windows)
    across = product(axis.windows for axis in rest)
    begin, end = (c.let(name, plane * g.windows + row * across) for name, row in (("begin", low), ("end", high)))
    size, n = c.let("size", rows * slab), c.var("n")
    target = plane * g.points + top * slab
%>\
        ${c.declare(plane, top, size, begin, end)}
        for (${c.index} n = 0; n < ${size}; ++n) {
            totals[n] = ${"carries[n] = " * carries}0;
        }
        #pragma unroll ${unroll}
        for (${c.index} n = ${begin}; n < ${end}; ++n) {
            const ulong place = (ulong)indices[n]${"" if top == 0 else f" - {c(top * slab)}"};
            if (place < (ulong)${size}) {
                ${common.take(c.lanes(1), "totals[place]", c.convert("grad[n]", p.dtype, p.wide), carries and "carries[place]")}
            }
        }
    % if p.dtype == p.wide:
        ${cpu.write(p.dtype, c.at("out", target), "totals", size)}\
    % else:
        for (${c.index} n = 0; n < ${size}; ++n) {
            out[${target + n}] = ${c.convert("totals[n]", p.wide, p.dtype)};
        }
    % endif
    </%cpu:each_task>
</%def>

<%def name="rows()">
<% v, (*leading, last), wide = c.lanes(LANES), g.axes, p.wide %>
    ${wide} row[${capacity}];
    <%call expr="cpu.staged_tasks(p.dtype, 'out')">
<%
    at = c.walk(task, p.planes, *common.spans()[:-1], ("chunks", chunks))
    plane, n = c.let("plane_number", at.offset("plane")), c.var("n")
    left, size = c.piece("left", "size", at["chunks"], chunk, last.size)
    ranges = [windows_of(c, axis, at[axis.name]) for axis in leading]
    # `row` holds the windows from `lowest` on, with zeros for those that do not exist.
    lowest = c.let("lowest", (left + last.before) // last.stride - ceil_div(last.extent, last.stride))
    held = c.let("held", (size + last.extent) // last.stride + LANES + 4)
    begin = c.let("begin", maximum(lowest, 0))
    end = c.let("end", minimum(lowest + held, last.windows))
    add = lambda line, target, tap, window, checked: f"{target} += {v.load('row', window - lowest, wide, wide)};"
%>\
        ${c.declare(plane, left, size, lowest, held, begin, end, *(value for steps in ranges for value in steps.values))}
        for (${c.index} n = 0; n < ${held}; ++n) {
            row[n] = 0;
        }
        <%call expr="windows.nest(leading, ranges)" args="numbers">
<%
    there = [steps.at(number) for steps, number in zip(ranges, numbers)]
    line = c.let("line", plane * g.windows + row_major(there, [axis.windows for axis in leading]) * last.windows)
    divisor = product(common.divisor_along(axis, window) for axis, window in zip(leading, there))
    along = common.divisor_along(last, n)
%>\
            ${c.declare(line, divisor)}
            for (${c.index} n = ${begin}; n < ${end}; ++n) {
                ${c.declare(along)}
                row[${n - lowest}] += ${c.convert(f"grad[{c(line + n)}]", p.dtype, wide)} / (${wide})(${divisor * along});
            }
        </%call>\
        <%call expr="cpu.stage_run(p.dtype, 'out', at.before('chunks') * last.size + left, size, last.stride * LANES)">
            ${windows.by_phase(last, left, size, wide, p.dtype, add, lambda inside: inside(None), bordered=False)}\
        </%call>\
    </%call>
</%def>

<%def name="repeats()">
<% v, (*leading, last), wide, done = c.lanes(LANES), g.axes, p.wide, c.var("done") %>
    ${p.dtype} staged[${capacity}];
    <%cpu:each_task>
<%
    at = c.walk(task, p.planes, *((f"window_{axis.name}", axis.windows) for axis in leading), ("chunks", chunks))
    plane, here = c.let("plane_number", at.offset("plane")), [at[f"window_{axis.name}"] for axis in leading]
    left, size = c.piece("left", "size", at["chunks"], chunk, last.windows)
    source = c.let("source", row_major([plane, *here, left], [0, *(axis.windows for axis in g.axes)]) * p.channels)
    n = c.let("n", done if is_multiple(p.channels, LANES) else minimum(done, p.channels - LANES))
%>\
        ${c.declare(source, size)}
        <%loops:over name="j" end="${size}" args="j">
            #pragma unroll ${unroll}
            for (${c.index} done = 0; done < ${p.channels}; done += ${LANES}) {
                ${c.declare(n)}
                ${cpu.look_ahead("grad", source + j * p.channels + n, p.dtype)}
                const ${v.type(wide)} share = ${v.load("grad", source + j * p.channels + n, p.dtype, wide)} / (${wide})(${g.taps});
                const ${v.type(p.dtype)} rounded = ${v.convert("share", wide, p.dtype)};
                <%loops:over name="tap" end="${last.taps}" args="tap">
                    ${v.store("staged", (j * last.taps + tap) * p.channels + n, "rounded", p.dtype, p.dtype)}
                </%loops:over>\
            }
        </%loops:over>\
        <%call expr="windows.nest(leading, None, [axis.taps for axis in leading])" args="taps">
            <% points = [window * axis.taps + tap for window, axis, tap in zip([*here, left], g.axes, [*taps, 0])] %>\
            ${cpu.write(p.dtype, c.at("out", row_major([plane, *points], [0, *(axis.size for axis in g.axes)]) * p.channels), "staged", size * last.taps * p.channels)}\
        </%call>\
    </%cpu:each_task>
</%def>
