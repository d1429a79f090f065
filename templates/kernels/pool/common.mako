## One output of a pool or of its gradient. It is `v` neighbouring channels as a vector, or
## `lanes` of them as an array that is loaded as one pack.
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="st" file="/kernels/reduce/state.mako"/>
<%!
    from opsmith.dtypes import INDEX, INT64
    from opsmith.ops.windows.ranges import padded_count, points_of, row_major, windows_of
    from opsmith.plan.expr import maximum, named, product

    def beats(p, a, b):
        return f"{a} > {b} || ({a} != {a} && {b} == {b})" if p.dtype.is_float else f"{a} > {b}"
%>

<%def name="wins(a, b)" buffered="True" filter="trim">${beats(p, a, b)}</%def>

<%def name="lp_term()">
<% type = v.type(of) %>
// What one window sends back to the point `x`: nothing where its norm is 0.
${d.function} ${type} ${name}(const ${type} grad, const ${type} x, const ${type} norm, const ${type} power)
{
    const ${type} sign = x > 0 ? ${v.constant(of, 1)} : x < 0 ? ${v.constant(of, -1)} : x;
    const ${type} slope = sign * ${v.math_name("pow", of)}(${c.math("fabs", of, "x / norm")}, power);
    return norm == 0 || x == 0 ? ${v.constant(of, 0)} : grad * slope;
}
</%def>

<%def name="add_with_carry()">
<% type = v.type(of) %>
// Kahan's sum: what rounding loses of one term is added to the next, so a long sum does not stall.
${d.function} void ${name}(${type} *total, ${type} *carry, const ${type} term)
{
    const ${type} owed = term + *carry;
    const ${type} sum = *total + owed;
    *carry = sum - sum == 0 ? owed - (sum - *total) : ${v.constant(of, 0)};  // none once it is infinite
    *total = sum;
}
</%def>

## Takes `term` into `total`, and keeps a carry if one is named.
<%def name="take(v, total, term, carry=None)" buffered="True" filter="trim">
% if carry:
    ${v.call("pool/common:add_with_carry", f"&{total}", f"&{carry}", term, of=p.wide)};
% else:
    ${v.update(p.how, p.wide, total, term)}
% endif
</%def>

## How many of a window's points an average divides by, along one axis.
<%def name="divisor_along(axis, window, steps=None)"><%
    if p.keys.count_include_pad and not axis.adaptive:
        return padded_count(c, axis, window)
    count = (steps or points_of(c, axis, window, "own_")).count
    return maximum(count, 1) if axis.is_padded and not axis.adaptive else count
%></%def>

<%def name="pooled(v, total, divisor)" buffered="True" filter="trim">
    ${f"{total} / {divisor}" if p.kind == "avg" else st.formula(v, p.reducer.reduction.result, total=total)}
</%def>

## An index as the spec asks for it, from `spot`, its place in the plane.
<%def name="index_of(spot, plane, channel)" buffered="True" filter="trim">
<%
    place = c.var(spot)
    if p.keys.storage_order:
        sizes = [axis.size for axis in g.axes]
        coordinates = [place // product(sizes[n + 1 :]) % size if n else place // product(sizes[1:]) for n, size in enumerate(sizes)]
        place = row_major(reversed(coordinates), reversed(sizes))
%>
    ${spot if p.keys.indices == "plane" else f"{spot} < 0 ? -1 : {c((plane * p.channels + channel) * g.points + place)}"}
</%def>

<%def name="with_post_ops(v, value, output, plane, channel)">\
    ${c.include("post_ops.mako:apply", v=v, ops=p.post_ops, value=value, output=output, channel=plane % p.groups * p.channels + channel)}
</%def>

<%def name="array(v, lanes, dtype, name, start)" buffered="True" filter="trim">
    ${v.type(dtype)} ${name}${f"[{lanes}] = {{{', '.join([start] * lanes)}}}" if lanes > 1 else f" = {start}"};
</%def>

<%def name="load(v, lanes, pointer, offset, dtype, to, name)">\
% if lanes > 1:
    const ${c.helper("dialect:pack", of=dtype, lanes=lanes)} ${name}s = ${c.call("common:load_pack", c.at(pointer, offset), of=dtype, lanes=lanes)};
% else:
    const ${v.type(to)} ${name} = ${v.load(pointer, offset, dtype, to)};
% endif
</%def>

## Declares what `gather` needs that does not depend on the channel, and returns the ranges.
<%def name="locate(at, plane)"><%
    find = windows_of if p.is_gradient else points_of
    ranges = [find(c, axis, at[f"{'' if p.is_gradient else 'window_'}{axis.name}"]) for axis in g.axes]
    context.write(c.declare(plane, *(value for steps in ranges for value in steps.values)) + "\n")
    return ranges
%></%def>

<%def name="spans()"><%
    return [(axis.name, axis.size) if p.is_gradient else (f"window_{axis.name}", axis.windows) for axis in g.axes]
%></%def>

<%def name="gather(v, lanes, at, ranges, plane, channel, output, into=None, nest=None)">\
<%
    wide, how, k = p.wide, p.how, "[k]" * (lanes > 1)
    value = c.convert("values.at[k]", p.dtype, wide) if lanes > 1 else "value"
    sizes, counts = [axis.size for axis in g.axes], [axis.windows for axis in g.axes]
    here = [at[name] for name, _ in spans()]
    is_long = p.is_short(g.axes) is not True
    point = c.let("point", row_major(here, sizes)) if p.is_gradient and p.tracks else 0
%>\
    ${c.declare(point)}
% if p.is_gradient and p.kind == "lp":
    ${load(v, lanes, "input", output, p.dtype, wide, "own")}\
% endif
    ${array(v, lanes, wide, "total", v.identity(how, wide, p.dtype))}
% if is_long:
    ${array(v, lanes, wide, "carry", v.constant(wide, 0))}
% endif
% if p.tracks and not p.is_gradient:
    ${array(v, lanes, INDEX, "spot", v.splat(INDEX, -1))}
% endif
    <%call expr="(nest or windows.split_nest)(g.axes, ranges)" args="numbers">
<%
    there = [steps.at(n) for steps, n in zip(ranges, numbers)]
    place = c.let("place", row_major(there, counts if p.is_gradient else sizes))
    offset = (plane * (g.windows if p.is_gradient else g.points) + place) * p.channels + channel
    term = value if p.is_gradient else st.term(v, value)
    if p.is_gradient and p.kind == "avg":
        divisor = product(divisor_along(axis, window) for axis, window in zip(g.axes, there))
        context.write(c.declare(divisor) + "\n")
        term = f"{value} / ({c(wide)})({c(divisor)})"
%>\
        ${c.declare(offset)}
        ${load(v, lanes, "grad" if p.is_gradient else "x", offset, p.dtype, wide, "value")}\
    % if p.is_gradient and p.kind == "lp":
        ${load(v, lanes, "pooled", offset, p.dtype, wide, "norm")}\
<%
    lane_of = lambda name: c.convert(f"{name}s.at[k]", p.dtype, wide) if lanes > 1 else name
    term = v.call("pool/common:lp_term", value, lane_of("own"), lane_of("norm"), v.constant(wide, p.keys.p - 1), of=wide)
%>\
    % elif p.is_gradient and p.tracks:
        ${load(v, lanes, "indices", offset, INT64, INT64, "winner")}\
<% term = v.select(f"{'winners.at[k]' if lanes > 1 else 'winner'} == {c(point)}", INT64, value, v.constant(wide, 0), wide) %>\
    % endif
        <%call expr="loops.unrolled('k', lanes)" args="lane">
        % if p.tracks and not p.is_gradient:
            spot${k} = ${v.select(f"({beats(p, value, 'total' + k)})", wide, v.splat(INDEX, place), f"spot{k} < 0 ? {v.splat(INDEX, place)} : spot{k}", INDEX)};
        % endif
            ${take(v, "total" + k, term, is_long and "carry" + k)}
        </%call>\
    </%call>\
<%
    divisor = product(divisor_along(*given) for given in zip(g.axes, here, ranges)) if p.kind == "avg" and not p.is_gradient else 1
    result = "total" + k if p.is_gradient else pooled(v, "total" + k, f"({c(wide)})({c(divisor)})")
%>\
    ${c.declare(divisor, output)}
% if lanes > 1:
    ${c.helper("dialect:pack", of=p.dtype, lanes=lanes)} results;
% endif
    <%call expr="loops.unrolled('k', lanes)" args="lane">
    % if p.post_ops:
        ${with_post_ops(v, result, output + lane, plane, channel + lane)}\
    % endif
        ${v.store(*(("results.at", lane) if lanes > 1 else into or ("out", output)), "result" if p.post_ops else result, wide, p.dtype)}
    % if p.tracks and not p.is_gradient and v.count == 1:
        indices[${output + lane}] = ${index_of("spot" + k, plane, channel + lane)};
    % elif p.tracks and not p.is_gradient:
        ${c.index} spots[${v.count}];
        ${v.store("spots", 0, "spot", INDEX, INDEX)}
        for (int k = 0; k < ${v.count}; ++k) {
            indices[${output + c.var("k")}] = ${index_of("spots[k]", plane, channel + c.var("k"))};
        }
    % endif
    </%call>\
% if lanes > 1:
    ${c.call("common:store_pack", c.at("out", output), "results", of=p.dtype, lanes=lanes)};
% endif
</%def>

## Output `i`, counted in packs of `lanes` channels.
<%def name="one_output(i, lanes)">\
<%
    packs = p.channels if lanes == 1 else named("packs", p.channels // lanes)
    at = c.walk(i, p.planes, *spans(), ("channels", packs))
    plane = c.let("plane_number", at.offset("plane"))
    ranges = locate(at, plane)
%>\
    ${c.declare(at["channels"])}
    ${gather(c.lanes(1), lanes, at, ranges, plane, at["channels"] * lanes, i * lanes)}\
</%def>
