## The loops of a FlatKernel.

<%def name="first_element()">
    const ${index} first = (${index})${d.group_id} * ${k.group * k.work} + ${d.local_id};
</%def>

## Runs its body for each of the thread's elements `i`, the `n`th of them.
<%def name="each()">
    #pragma unroll
    for (int n = 0; n < ${k.work}; ++n) {
        const ${index} i = first + n * ${k.group};
        if (i < ${k.count}) {
            ${caller.body()}
        }
    }
</%def>

<%def name="elements()">
% if k.work > 1:
    ${first_element()}
    <%self:each>${caller.body()}</%self:each>
% else:
    const ${index} i = (${index})${d.group_id} * ${k.group} + ${d.local_id};
    if (i >= ${k.count}) {
        return;
    }
    ${caller.body()}
% endif
</%def>

## Runs its body for each `n` of the thread's elements, where `i` stops at the last one that exists.
## Its loads then need no branch, and are all in flight together.
<%def name="each_clamped()">
    #pragma unroll
    for (int n = 0; n < ${k.work}; ++n) {
        const ${index} i = ${minimum(first + n * k.group, k.count - 1)};
        ${caller.body()}
    }
</%def>

## Declares `name`: the pack at `offset`, if the test holds; and else nothing is read.
<%def name="load(name, pack, array, offset, test=True)">
% if always(test):
    const ${pack} ${name} = ${c.call("common:load_pack", c.at(array, offset), pack=pack)};
% else:
    ${pack} ${name} = {{0}};
    if (${test}) {
        ${name} = ${c.call("common:load_pack", c.at(array, offset), pack=pack)};
    }
% endif
</%def>
