## What a reduction takes in, as the accumulator's type `t` or a vector of it.

## From `stored`: what was read from each input, in the inputs' own type.
<%def name="mapped(t, stored)" buffered="True" filter="trim">
<% recipe, working = k.p.recipe, t.of(k.combiner.dtype) %>
<% values = [c.convert(each, t.of(recipe.dtype), working.dtype) for each in stored] %>
% if recipe.map:
    <% held = [c.convert(each, working, recipe.map.held) for each in values] %>
    ${c.convert(c.formula(recipe.map, t.lanes, *held), t.of(recipe.map.held), t.dtype)}
% else:
    ${c.convert(values[0], working, t.dtype)}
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
