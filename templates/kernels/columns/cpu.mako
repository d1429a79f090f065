<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="common" file="common.mako"/>
<%!
    from functools import partial

    from opsmith.ops.launching import LANES
    from opsmith.ops.windows.ranges import row_major, windows_of
    from opsmith.plan.expr import all_of, ceil_div, clamp, maximum, minimum, select
%>

<%def name="fold_points()">
    <%cpu:each_task>
        ${common.fold_point(task)}\
    </%cpu:each_task>
</%def>

## Loops over the rows of the columns that reach one row of the image.
<%def name="each_line(plane, ranges, inside)">\
        <%call expr="windows.nest(g.axes[:-1], ranges)" args="numbers">
<%
    taps = [steps.tap + n * steps.tap_step for steps, n in zip(ranges, numbers)]
    line = c.let("line", common.offset_of(plane, [*taps, 0], [*(steps.at(n) for steps, n in zip(ranges, numbers)), 0]))
%>\
            ${c.declare(line)}
            ${inside(line)}\
        </%call>\
</%def>

<%def name="fold()">
<% *leading, last = g.axes; v = c.lanes(LANES) %>
    <%call expr="cpu.staged_tasks(dtype, 'image')">
<%
    at = c.walk(task, planes, *((axis.name, axis.size) for axis in leading), ("chunks", chunks))
    plane = c.let("plane_number", at.offset("plane"))
    left, size = c.piece("left", "size", at["chunks"], chunk, last.size)
    ranges = [windows_of(c, axis, at[axis.name]) for axis in leading]

    def add(line, target, tap, window, checked):
        offset = line + tap * g.windows + window
        fetch = c.prefetch(f"columns + {c(offset)} + {c(ahead)}") + "\n" if ahead != 0 else ""
        if checked:
            return f"{fetch}{target} += {v.call('windows:load_within', 'columns', offset, count, window, last.windows, of=dtype, to=wide, index=c.index_dtype)};"
        return f"{fetch}{target} += {v.load('columns', offset, dtype, wide)};"
%>\
        ${c.declare(plane, left, size, *(value for steps in ranges for value in (*steps.values, steps.tap)))}
        <%call expr="cpu.stage_run(dtype, 'image', at.before('chunks') * last.size + left, size, last.stride * LANES)">
            ${windows.by_phase(last, left, size, wide, dtype, add, partial(each_line, plane, ranges))}\
        </%call>\
    </%call>
</%def>

<%def name="unfold()">
<% *leading, last = g.axes; v = c.lanes(LANES); chunk = stage // 2 %>
    <%call expr="cpu.staged_tasks(dtype, 'columns')">
<%
    at = c.walk(task, planes, *((f"tap_{axis.name}", axis.taps) for axis in g.axes))
    plane = c.let("plane_number", at.offset("plane"))
    shifts = [c.let(f"shift_{axis.name}", at[f"tap_{axis.name}"] * axis.dilation - axis.before) for axis in g.axes]
    # The windows along the last axis whose tap is inside the image.
    low = c.let("low", 0 if last.before == 0 else ceil_div(maximum(last.before - at["tap_x"] * last.dilation, 0), last.stride))
    high = c.let("high", minimum(ceil_div(maximum(last.size - shifts[-1], 0), last.stride), last.windows)) if last.is_padded else last.windows
    numbers = [0 if axis.windows == 1 else c.var(f"window_{axis.name}") for axis in leading]
    point = [c.let(axis.name, number * axis.stride + shift) for axis, number, shift in zip(leading, numbers, shifts)]
    inside = all_of(*(all_of(axis.before == 0 or x >= 0, x < axis.size) for axis, x in zip(leading, point) if axis.is_padded))
    whole = (last.windows <= chunk) is True
    left = 0 if whole else c.var("left")
    size = last.windows if whole else c.let("size", minimum(last.windows - left, chunk))
    begin = c.let("begin", 0 if low == 0 else clamp(low - left, 0, size))
    end = c.let("end", select(inside, clamp(high - left, begin, size) if last.is_padded else size, begin))
    source = plane * g.points + row_major([*point, (left + begin) * last.stride + shifts[-1]], [axis.size for axis in g.axes])
    start = task * g.windows + row_major([*numbers, left], [axis.windows for axis in g.axes])
    filled = c.var("filled")
%>\
        ${c.declare(plane, *shifts, low, high)}
    % for axis, number in zip(leading, numbers):
        % if number != 0:
        for (${c.index} ${number} = 0; ${number} < ${axis.windows}; ++${number}) {
        % endif
    % endfor
    % if not whole:
        for (${c.index} left = 0; left < ${last.windows}; left += ${chunk}) {
    % endif
            ${c.declare(*point, size, begin, end)}
            <%call expr="cpu.stage_run(dtype, 'columns', start, size, LANES)">
            % if begin != 0:
                ${c.call("columns/cpu:zero", c.at("staged", filled), begin, of=dtype)};
            % endif
            % if end == size:
                ${c.call("columns/cpu:take", c.at("staged", filled + begin), c.at("image", source), end - begin, last.stride, of=dtype, unroll=unroll)};
            % else:
                if (${begin < end}) {
                    ${c.call("columns/cpu:take", c.at("staged", filled + begin), c.at("image", source), end - begin, last.stride, of=dtype, unroll=unroll)};
                }
                ${c.call("columns/cpu:zero", c.at("staged", filled + end), size - end, of=dtype)};
            % endif
            </%call>\
    % for _ in range(sum(number != 0 for number in numbers) + (not whole)):
        }
    % endfor
    </%call>
</%def>

<%def name="zero()">
// Writes whole vectors: what it overruns is written later.
${d.function} void ${name}(${of} *to, const size_t count)
{
    for (size_t n = 0; n < count; n += ${LANES}) {
        ${c.lanes(LANES).store("to", c.var("n"), c.lanes(LANES).constant(of, 0), of, of)}
    }
}
</%def>

<%def name="take()">
<% v = c.lanes(LANES) %>
${d.function} void ${name}(${of} *to, __global const ${of} *from, const size_t count, const size_t stride)
{
    if (count < ${LANES}) {
        for (size_t n = 0; n < count; ++n) {
            to[n] = from[n * stride];
        }
        return;
    }
    ${f"#pragma unroll {unroll}" if unroll > 1 else c.nothing}
    for (size_t done = 0; done < count; done += ${LANES}) {
        const size_t n = min(done, count - ${LANES});  // the last vector overlaps the one before
        ${v.store("to", c.var("n"), f"stride == 1 ? {v.load('from', c.var('n'), of, of)} : {v.load('from', c.var('n') * c.var('stride'), of, of, c.var('stride'))}", of, of)}
    }
}
</%def>
