<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="st" file="/kernels/reduce/state.mako"/>
<%namespace name="common" file="common.mako"/>
<%!
    from opsmith.dtypes import INDEX
    from opsmith.ops.launching import LANES
    from opsmith.ops.windows.ranges import points_of, row_major
    from opsmith.plan.expr import clamp, is_multiple, minimum, product
%>

## Pools `v` elements of the rows in `ranges`, from `source`, into `row` at `target`.
<%def name="pool_down(v, ranges, counts, source, target)">\
<% *leading, last = g.axes; how, wide = p.reducer.reduction.how, p.wide %>\
    ${v.type(wide)} total = ${v.identity(how, wide, p.dtype)}${", carry = 0" * carries};
% if p.tracks:
    ${v.type(INDEX)} best = ${v.splat(INDEX, -1)};
% endif
    <%call expr="windows.nest(leading, ranges, counts)" args="numbers">
        <% line = row_major([steps.at(n) for steps, n in zip(ranges, numbers)], [axis.size for axis in leading]) %>\
        ${c.nothing if v.count == 1 else cpu.look_ahead("x", source + line * last.size * p.channels, p.dtype)}
        const ${v.type(wide)} value = ${v.load("x", source + line * last.size * p.channels, p.dtype, wide)};
    % if p.tracks:
        const ${v.type(INDEX)} line = ${v.splat(INDEX, line * last.size)};
        best = ${v.select(f"({common.wins('value', 'total')})", wide, "line", "best < 0 ? line : best", INDEX)};
    % endif
        ${common.take(v, "total", st.term(v, "value"), carries and "carry")}
    </%call>\
    ${v.store("row", target, "total", wide, wide)}
% if p.tracks:
    ${v.store("lines", target, "best", INDEX, INDEX)}
% endif
</%def>

## Pools the rows in `ranges` into `count` elements of `row`.
<%def name="fill_row(ranges, source, target, count)">\
<% v, one, done, n = c.lanes(LANES), c.lanes(1), c.var("done"), c.var("n") %>\
    % if (count >= LANES) is not True:
        for (${c.index} n = 0; ${"" if isinstance(count, int) else f"{c(count)} < {LANES} && "}n < ${count}; ++n) {
            ${pool_down(one, ranges, None, source + n, target + n)}\
        }
    % endif
    % if (count >= LANES) is not False:
        <%call expr="windows.split(ranges)" args="counts">
            #pragma unroll ${unroll}
            for (${c.index} done = 0; ${"" if isinstance(count, int) else f"{c(count)} >= {LANES} && "}done < ${count}; done += ${LANES}) {
                const ${c.index} n = ${done if is_multiple(count, LANES) else minimum(done, count - LANES)};
                ${pool_down(v, ranges, counts, source + n, target + n)}\
            }
        </%call>\
    % endif
</%def>

<%def name="pad(start, end)">\
<% v = c.lanes(LANES) %>\
    for (${c.index} n = ${start}; n < ${end}; n += ${LANES}) {
        ${v.store("row", c.var("n"), v.identity(p.reducer.reduction.how, p.wide, p.dtype), p.wide, p.wide)}
    % if p.tracks:
        ${v.store("lines", c.var("n"), v.splat(INDEX, -1), INDEX, INDEX)}
    % endif
    }
</%def>

## Leaves in `sums` each window of `row`, from a number of passes that is the log of its taps.
<%def name="double(span, size)">\
<%
    v, last, how, wide, n = c.lanes(LANES), g.axes[-1], p.reducer.reduction.how, p.wide, c.var("n")
    step, bit = last.dilation * p.channels, c.var("bit")
    at = lambda array, offset: v.load(array, offset, wide, wide)
%>\
    ${wide} sums[${results}];
    for (${c.index} bit = 1, done = 0; bit <= ${last.taps}; bit *= 2) {
        // Each element of `row` now stands for `bit` taps.
        if (${last.taps} & bit) {
            for (${c.index} n = 0; n < ${size * p.channels}; n += ${LANES}) {
                const ${v.type(wide)} part = ${at("row", n + c.var("done") * step)};
                ${v.store("sums", n, f"done ? {v.combine(how, wide, at('sums', n), 'part')} : part", wide, wide)}
            }
            done += bit;
        }
        for (${c.index} n = 0; bit * 2 <= ${last.taps} && n < ${span * p.channels - bit * step}; n += ${LANES}) {
            ${v.store("row", n, v.combine(how, wide, at("row", n), at("row", n + bit * step)), wide, wide)}
        }
    }
</%def>

## Pools a vector of windows, or of one window's channels, into `total` and `spot`.
<%def name="pool_along(start, window, channel)">\
<%
    v, last, how, wide = c.lanes(LANES), g.axes[-1], p.reducer.reduction.how, p.wide
    apart = last.stride if p.channels == 1 else 1
    at = lambda array, dtype, tap: v.load(array, (window * last.stride + tap * last.dilation) * p.channels + channel, dtype, dtype, apart, "private")
%>\
% if doubling:
    const ${v.type(wide)} total = ${v.load("sums", window * p.channels + channel, wide, wide)};
% elif p.tracks:
<% tap = c.var("tap") %>\
    ${v.type(wide)} total = ${v.identity(how, wide, p.dtype)};
    ${v.type(INDEX)} spot = ${v.splat(INDEX, -1)};
    for (${c.index} tap = 0; tap < ${last.taps}; ++tap) {
        const ${v.type(wide)} value = ${at("row", wide, tap)};
        const ${v.type(INDEX)} line = ${at("lines", INDEX, tap)};
        const ${v.type(INDEX)} place = line + ${v.splat(INDEX, start + window * last.stride + tap * last.dilation)}${f" + {v.of(INDEX, lambda lane: apart * lane)}" if p.channels == 1 else ""};
        const ${v.type(INDEX)} if_tied = line < 0 ? spot : spot < 0 ? place : min(spot, place);
        spot = ${v.select(f"({common.wins('total', 'value')})", wide, "spot", "if_tied", INDEX)};
        spot = ${v.select(f"({common.wins('value', 'total')})", wide, "place", "spot", INDEX)};
        ${v.update(how, wide, "total", "value")}
    }
% else:
    ${v.type(wide)} total = ${at("row", wide, 0)}${", carry = 0" * (carries and last.taps != 1)};
    % if last.taps != 1:
    ${"#pragma unroll" if (last.taps <= 16) is True else c.nothing}
    for (${c.index} tap = 1; tap < ${last.taps}; ++tap) {
        ${common.take(v, "total", at("row", wide, c.var("tap")), carries and "carry")}
    }
    % endif
% endif
</%def>

<%def name="rows()">
<%
    v, one, (*leading, last), wide = c.lanes(LANES), c.lanes(1), g.axes, p.wide
    # What is loaded or stored for each output cannot overrun, so it is left to an exact pass.
    exact_pass = p.post_ops or p.tracks
    varies = p.kind == "avg" and (last.overhangs if p.keys.count_include_pad else last.is_padded)
%>
    // Lanes past the last window are dropped, but stray subnormals in them would be slow.
    ${wide} row[${capacity}] = {0};
% if p.tracks:
    ${c.index} lines[${capacity}], spots[${results}];
% endif
% if exact_pass:
    ${wide} pooled[${results}];
% endif
% if varies:
    ${wide} divisors[${results}] = {0};
    ${c.index} divisors_from = -1;
% endif
    <%call expr="cpu.staged_tasks(p.dtype, 'out')">
<%
    at = c.walk(task, p.planes, *common.spans()[:-1], ("chunks", chunks))
    plane, here = c.let("plane_number", at.offset("plane")), [at[f"window_{axis.name}"] for axis in leading]
    ranges = [points_of(c, axis, window) for axis, window in zip(leading, here)]
    left, size = c.piece("left", "size", at["chunks"], chunk, last.windows)
    start, span = c.let("start", left * last.stride - last.before), c.let("span", last.span_of(size))
    low = c.let("low", 0 if last.before == 0 else clamp(0 - start, 0, span))
    high = c.let("high", clamp(last.size - start, low, span) if last.is_padded else span)
    count = c.let("elements", (high - low) * p.channels)
    source, target = c.let("source", (plane * g.points + start + low) * p.channels), low * p.channels
    output = c.let("output", (at.before("chunks") * last.windows + left) * p.channels)
    n, j, filled = (c.var(name) for name in ("n", "j", "filled"))
    divisor = 1
    if p.kind == "avg":
        divisor = product(common.divisor_along(*given) for given in zip(leading, here, ranges)) * (1 if varies else last.taps)
%>\
        ${c.declare(plane, left, size, start, span, low, high, count, source, divisor, *(value for steps in ranges for value in steps.values))}
    % if low != 0:
        ${pad(0, target)}\
    % endif
        ${fill_row(ranges, source, target, count)}\
    % if high != span:
        ${pad(high * p.channels, span * p.channels)}\
    % endif
    % if doubling:
        ${double(span, size)}\
    % endif
    % if varies:
        if (divisors_from != ${left}) {
            divisors_from = ${left};
            for (${c.index} j = 0; j < ${size}; ++j) {
                <% along = common.divisor_along(last, left + j) %>\
                ${c.declare(along)}
                divisors[j] = ${along};
            }
        }
    % endif

        <%call expr="cpu.stage_run(p.dtype, 'out', output, size * p.channels, LANES)">
<%
    channel = 0 if p.channels == 1 else c.var("channel")
    shares = [f"({c(wide)})({c(divisor)})"] * (divisor != 1 or not varies)
    shares += [v.load("divisors", j, wide, wide, int(p.channels == 1))] * varies
    result = common.pooled(v, "total", f"({' * '.join(shares)})" if len(shares) > 1 else shares[0])
%>\
            for (${c.index} j = 0; j < ${size}; ${f"j += {LANES}" if p.channels == 1 else "++j"}) {
            % if p.channels != 1:
                for (${c.index} channel = 0; channel < ${p.channels}; channel += ${LANES}) {
            % endif
                    ${pool_along(start, j, channel)}\
                % if exact_pass:
                    ${v.store("pooled", j * p.channels + channel, result, wide, wide)}
                % else:
                    ${v.store("staged", filled + j * p.channels + channel, result, wide, p.dtype)}
                % endif
                % if p.tracks:
                    ${v.store("spots", j * p.channels + channel, "spot", INDEX, INDEX)}
                % endif
            % if p.channels != 1:
                }
            % endif
            }
        % if exact_pass:
            for (${c.index} j = 0; j < ${size}; ++j) {
                <%loops:over name="channel" end="${p.channels}" args="lane">
                    const ${c.index} n = ${j * p.channels + lane};
                % if p.post_ops:
                    ${common.with_post_ops(one, "pooled[n]", output + n, plane, lane)}\
                % endif
                    ${one.store("staged", filled + n, "result" if p.post_ops else "pooled[n]", wide, p.dtype)}
                % if p.tracks:
                    indices[${output + n}] = ${common.index_of("spots[n]", plane, lane)};
                % endif
                </%loops:over>\
            }
        % endif
        </%call>\
    </%call>
</%def>

<%def name="adaptive_rows()">
<% one, (*leading, last), wide = c.lanes(1), g.axes, p.wide %>
    ${wide} row[${capacity}];
    <%cpu:each_task>
<%
    at = c.walk(task, p.planes, *common.spans()[:-1])
    plane, here = c.let("plane_number", at.offset("plane")), [at[f"window_{axis.name}"] for axis in leading]
    ranges, j = [points_of(c, axis, window) for axis, window in zip(leading, here)], c.var("j")
    along, output = points_of(c, last, j), task * last.windows + j
    divisor = product(common.divisor_along(*given) for given in zip(g.axes, [*here, j], [*ranges, along])) if p.kind == "avg" else 1
    result = common.pooled(one, "total", f"({c(wide)})({c(divisor)})")
%>\
        ${c.declare(plane, *(value for steps in ranges for value in steps.values))}
        ${fill_row(ranges, plane * g.points, 0, last.size)}\
        for (${c.index} j = 0; j < ${last.windows}; ++j) {
            ${c.declare(*along.values)}
            ${wide} total = row[${along.first}]${", carry = 0" * carries};
            for (${c.index} n = 1; n < ${along.count}; ++n) {
                ${common.take(one, "total", f"row[{c(along.at(c.var('n')))}]", carries and "carry")}
            }
        % if p.post_ops:
            ${common.with_post_ops(one, result, output, plane, 0)}\
        % endif
            ${one.store("out", output, "result" if p.post_ops else result, wide, p.dtype)}
        }
    </%cpu:each_task>
</%def>
