## Keeping sums of squares in range. Inputs are first taken as they are, which costs nothing. Only
## a state that comes out too large or too small is made again, in a larger or a smaller `unit`.
<%namespace name="state" file="state.mako"/>

## Declares what a term multiplies its input by.
<%def name="scaling(t, unit)">
% if k.combiner.rescales and unit is None:
    const ${t.dtype} ${"shrink = 1, grow" if k.combiner.has_origin else "scale"} = 1;
% elif k.combiner.rescales:
    const ${t} scale = 1 / ${unit};
    % if k.combiner.has_origin:
    const ${t} shrink = scale < 1 ? scale : ${c.constant(t, 1)}, grow = scale > 1 ? scale : ${c.constant(t, 1)};
    % endif
% endif
</%def>

<%def name="unit_for(t, final)">${c.call("combining/range:better_unit", final, of=k.combiner, t=t)}</%def>

## Runs its body, which merges inputs into `final`, until that is in range.
<%def name="kept(t, final)">
% if k.combiner.rescales:
    ${t} unit = ${c.constant(t, 1)};
    ${c.unroll(2)}
    for (int attempt = 0; attempt < 2; ++attempt) {
        ${scaling(t, "unit")}
        ${caller.body()}
        ${final}.unit = unit;
        unit = ${unit_for(t, final)};
        if (attempt == 1 || !${c.grouped(c.any("unit != 1", t))}) {
            break;
        }
        ${final} = ${state.start(t)};
    }
% else:
    ${caller.body()}
% endif
</%def>

## As `kept`, for a body that declares `summary` of all of the inputs.
<%def name="kept_summary(t)">
% if k.combiner.rescales:
    ${state.type(t)} whole;
    <%self:kept t="${t}" final="whole">
        ${caller.body()}
        whole = summary;
    </%self:kept>
    const ${state.type(t)} summary = whole;
% else:
    ${caller.body()}
% endif
</%def>

## As `state.merge_into`, for states whose units may differ.
<%def name="join_into(t, target, other)">
% if k.combiner.rescales:
    ${target} = ${c.call("combining/range:join", target, other, of=k.combiner, t=t)};
% else:
    ${state.merge_into(t, target, other)}
% endif
</%def>

<%def name="better_unit()">
<% limits = of.limits %>
// 1 if a state is in range. Inputs that are all zero, or not finite, only seem not to be.
${d.function} ${t} ${name}(const ${c.helper("combining/state:partial", of=of, t=t)} state)
{
    const ${t} size = state.${of.answer.name}${" + state.mean * state.mean" if of.has_origin else ""};
    const ${t} unless_small = size <= ${c.constant(t, 2.0**limits.high)} ? ${c.constant(t, 1)} : ${c.constant(t, 2.0**limits.unit)};
    return size < ${c.constant(t, 2.0**limits.low)} ? ${c.constant(t, 2.0**-limits.unit)} : unless_small;
}
</%def>

<%def name="in_unit()">
<% partial = c.helper("combining/state:partial", of=of, t=t) %>
${d.function} ${partial} ${name}(${partial} state, const ${t} unit)
{
    const ${t} ratio = state.unit / unit;
% for member in (of.answer.name, "carry"):
    state.${member} = state.${member} * ratio * ratio;
% endfor
% if of.has_origin:
    state.mean *= ratio;
    state.mean_carry *= ratio;
% endif
    state.unit = unit;
    return state;
}
</%def>

<%def name="join()">
<% partial, in_unit = c.helper("combining/state:partial", of=of, t=t), c.helper("combining/range:in_unit", of=of, t=t) %>
// Merges two states in the larger of their units.
${d.function} ${partial} ${name}(${partial} a, ${partial} b)
{
    if (a.unit < b.unit) {
        a = ${in_unit}(a, b.unit);
    } else if (b.unit < a.unit) {
        b = ${in_unit}(b, a.unit);
    }
    return ${c.call("combining/state:merge", "a", "b", of=of, t=t)};
}
</%def>
