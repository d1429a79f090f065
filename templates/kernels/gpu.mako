## The loops of a FlatKernel.

<%def name="first_element()">
    const ${index} ${"i" if k.work == 1 else "first"} = (${index})${d.group_id} * ${k.group * k.work} + ${d.local_id};
</%def>

## Runs its body for each of the thread's elements `i`, the `n`th of them.
<%def name="each()">
% if k.work > 1:
    #pragma unroll
    for (int n = 0; n < ${k.work}; ++n) {
        const ${index} i = first + n * ${k.group};
% endif
        if (i < ${k.count}) {
            ${caller.body()}
        }
% if k.work > 1:
    }
% endif
</%def>

<%def name="elements()">
    ${first_element()}
    <%self:each>${caller.body()}</%self:each>
</%def>
