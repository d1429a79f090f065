## Loops over windows, for col2im, pooling and convolution.
<%!
    from functools import partial

    from opsmith.ops.launching import LANES
    from opsmith.ops.windows.ranges import phase_of
    from opsmith.plan.expr import all_of, ceil_div, equal, is_baked, product
%>

<%def name="first_tap()">
// The first tap that lands on a padded coordinate, or `taps` if none does.
${d.function} ${of} ${name}(const ${of} padded, const ${of} stride, const ${of} dilation, const ${of} taps)
{
    for (${of} tap = 0; tap < taps && tap < stride; ++tap) {
        if ((padded - tap * dilation) % stride == 0) {
            return tap;
        }
    }
    return taps;
}
</%def>

## Nested loops over `ranges`, one for each of `axes`. The body gets each one's step number.
<%def name="nest(axes, ranges, counts=None, most_unrolled=64)">\
<%
    counts = [steps.count for steps in ranges] if counts is None else counts
    numbers = [0 if count == 1 else c.var(f"n{axis.name}") for axis, count in zip(axes, counts)]
    small = is_baked(*counts) and product(counts) <= most_unrolled
%>\
% for number, count in zip(numbers, counts):
    % if count != 1:
    ${"#pragma unroll" if small else c.nothing if most_unrolled else "#pragma unroll 1"}
    for (${c.index} ${number} = 0; ${number} < ${count}; ++${number}) {
    % endif
% endfor
        ${capture(caller.body, numbers).strip()}
% for count in counts:
    % if count != 1:
    }
    % endif
% endfor
</%def>

## Runs its body with the ranges' counts, in a second copy for the interior, where they are baked.
<%def name="split(ranges)">\
<%
    usual = [steps.most for steps in ranges]
    splits = None not in usual and is_baked(*usual) and product(usual) <= 32
    interior = splits and all_of(*(equal(steps.count, steps.most) for steps in ranges))
%>\
% if isinstance(interior, bool):
    ${capture(caller.body, None).strip()}
% else:
    if (${interior}) {
        ${capture(caller.body, usual).strip()}
    } else {
        ${capture(caller.body, None).strip()}
    }
% endif
</%def>

<%def name="split_nest(axes, ranges)">\
<% inside = caller.body %>\
    <%call expr="split(ranges)" args="counts">
        <%call expr="nest(axes, ranges, counts)" args="numbers">${inside(numbers)}</%call>\
    </%call>\
</%def>

<%def name="load_within()">
<% unsigned = c.lanes(v.count).type(c.unsigned_index) %>
// The vector at `offset`, with 0 in lanes whose place, counted from `first`, is outside `extent`.
${d.function} ${v.type(to)} ${name}(__global const ${of} *from, const ${index} offset, const ${index} count, const ${index} first, const ${index} extent)
{
    ${v.type(of)} loaded;
    if (offset >= 0 && offset <= count - ${v.count}) {
        loaded = vload${v.count}(0, from + offset);
    } else {
        ${of} lanes[${v.count}];
        for (int n = 0; n < ${v.count}; ++n) {
            lanes[n] = offset + n >= 0 && offset + n < count ? from[offset + n] : 0;
        }
        loaded = vload${v.count}(0, lanes);
    }
    const ${unsigned} place = as_${unsigned}(first + ${v.of(index, str)});
    return ${v.select(f"place < ({c(c.unsigned_index)})extent", index, v.convert("loaded", of, to), v.constant(to, 0), to)};
}
</%def>

## Fills `staged` with `size` points of a row from `left`, which is a multiple of the stride.
## Points a stride apart take the same taps from adjacent windows, so a vector holds those.
## `add(line, sum, tap, window, checked)` spells adding the vector of windows from `window`, for each
## `line` that `each_line(body)` loops over. Only if `bordered` can a window fail to exist.
<%def name="by_phase(axis, left, size, wide, dtype, add, each_line, bordered=True)">\
<%
    v, stride, j = c.lanes(LANES), axis.stride, c.var("j")
    unrolled = is_baked(stride, axis.taps, axis.dilation, axis.before) and stride <= 2 and axis.taps <= 12
    filled, origin = c.var("filled"), c.let("origin", left // stride)
    vectors = c.let("steps", ceil_div(size, stride))
    if unrolled:
        shifts = [(phase, tap, phase + axis.before - tap * axis.dilation) for phase in range(stride) for tap in range(axis.taps)]
        terms = [(f"sum{phase}", tap, origin + j + shift // stride) for phase, tap, shift in shifts if shift % stride == 0]
        sums, reaches = [f"sum{phase}" for phase in range(stride)], [shift // stride for _, _, shift in shifts if shift % stride == 0]
        lowest, highest = origin + j + min(reaches), origin + j + max(reaches)
    else:
        hits = phase_of(c, axis, left + (0 if stride == 1 else c.var("phase")))
        n = 0 if hits.count == 1 else c.var(f"n{axis.name}")
        sums, terms = ["sum0"], [("sum0", hits.tap + n * hits.tap_step, hits.first + j - n * axis.steps[1])]
        lowest, highest = hits.first + j - (hits.count - 1) * axis.steps[1], hits.first + j
%>\
<%def name="add_line(checked, line)">\
    % if unrolled:
        % for target, tap, window in terms:
        ${add(line, target, tap, window, checked)}
        % endfor
    % else:
        <%call expr="nest([axis], [hits])" args="numbers">
            ${add(line, *terms[0], checked)}
        </%call>\
    % endif
</%def>\
    ${c.declare(vectors, origin if unrolled else 0)}
% if not unrolled and stride != 1:
    for (${c.index} phase = 0; phase < ${stride}; ++phase) {
% endif
    ${c.nothing if unrolled else c.declare(*hits.values, hits.tap if bordered else 0)}
    ${f"#pragma unroll {unroll}" if unroll > 1 else c.nothing}
    for (${c.index} j = 0; j < ${vectors}; j += ${LANES}) {
    % for target in sums:
        ${v.type(wide)} ${target} = ${v.constant(wide, 0)};
    % endfor
    % if bordered:
        if (${all_of(lowest >= 0, highest + LANES <= axis.windows)}) {
            ${each_line(partial(add_line, False))}\
        } else {
            ${each_line(partial(add_line, True))}\
        }
    % else:
        ${each_line(partial(add_line, False))}\
    % endif
    % if stride == 1:
        ${v.store("staged", filled + j, "sum0", wide, dtype)}
    % elif unrolled:
        % for half, part in enumerate(("lo", "hi")):
        ${v.store("staged", filled + j * 2 + half * LANES, f"({v.type(wide)})(sum0.{part}, sum1.{part}).s04152637", wide, dtype)}
        % endfor
    % else:
        ${dtype} lanes[${LANES}];
        ${v.store("lanes", 0, "sum0", wide, dtype)}
        #pragma unroll
        for (int n = 0; n < ${LANES}; ++n) {
            staged[${filled + (j + c.var("n")) * stride + c.var("phase")}] = lanes[n];
        }
    % endif
    }
% if not unrolled and stride != 1:
    }
% endif
</%def>
