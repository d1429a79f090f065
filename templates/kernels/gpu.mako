## The loops of a `flat_launch`.

<%def name="first()">\
    const ${c.index} ${"i" if work == 1 else "first"} = (${c.index})${d.group_id} * ${group * work} + ${d.local_id};
</%def>

## Runs its body for each of the work-item's elements `i`, the `n`th of them.
<%def name="each()">\
% if work > 1:
    #pragma unroll
    for (int n = 0; n < ${work}; ++n) {
        const ${c.index} i = first + n * ${group};
% endif
        if (i < ${count}) {\
            ${caller.body()}\
        }
% if work > 1:
    }
% endif
</%def>

<%def name="elements()">\
    ${first()}\
    <%self:each>${caller.body()}</%self:each>\
</%def>
