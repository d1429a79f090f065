## What a reduction takes in. Its inputs' offsets are `Offsets`: one for each layout.
#include "combining/units.mako"

#define INPUTS ${k.p.inputs}

## An expression: the spec's map of what its body reads from each input.
<%def name="mapped()">
    (wide_t)(${k.combiner.dtype})
% if k.p.recipe.map:
    ${k.p.recipe.map}(
    % for array, layout in k.p.sources:
        (${k.p.recipe.map.dtype})${caller.body(array, layout)},
    % endfor
    )
% else:
    ${caller.body(*k.p.sources[0])}
% endif
</%def>

## The input at `offsets`, or a vector of them whose lanes are `steps` apart.
inline T input_at(typename T, auto offsets, auto steps)
{
    return <%self:mapped args="array, layout">
        load(like(T, ${array.dtype}), &${array}[offsets.${layout}], is_baked(steps) ? steps : steps.${layout})
    </%self:mapped>;
}
