## What a reduction takes in, as the accumulator's type `t` or a vector of it.

## From `stored`: what was read from each input, in the inputs' own type.
<%def name="mapped(t, stored)" buffered="True" filter="trim">
<% recipe, working = k.p.recipe, t.of(k.combiner.dtype) %>
% if recipe.map:
    <% taken, held = t.of(recipe.map.dtype), t.of(recipe.map.held) %>
    <% values = [c.convert(c.convert(each, t.of(recipe.dtype), taken.dtype), taken, held.dtype) for each in stored] %>
    <% value = c.formula(recipe.map, t.lanes, *values) %>
    ${c.convert(value, held, t.dtype) if taken == working else c.convert(c.convert(value, held, working.dtype), working, t.dtype)}
% else:
    ${c.convert(c.convert(stored[0], t.of(recipe.dtype), working.dtype), working, t.dtype)}
% endif
</%def>

## At `offsets`, with a vector's lanes `steps` apart.
<%def name="load(offsets, t, steps=None)" buffered="True" filter="trim">
    ${mapped(t, [c.load(array, offsets[name], t.of(array.dtype), steps[name] if steps else 1) for array, name in k.p.sources])}
</%def>

## Before the folds over some inputs, of which the first of all is at `offsets`.
<%def name="origin(t, offsets, steps=None)">
% if k.combiner.has_origin:
    const ${t} origin = ${load(offsets, t, steps)};
% endif
</%def>
