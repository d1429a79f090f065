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

## A pack of one is a plain element. The rest of these spell either.
<%def name="type(pack)">${pack if pack.size > 1 else pack.dtype}</%def>
<%def name="element(pack, value, m)" buffered="True">${value}${f".at[{c(m)}]" if pack.size > 1 else ""}</%def>
<%def name="zeros(pack)">${c.call("common:zero_pack", pack=pack) if pack.size > 1 else 0}</%def>

## The pack at `offset`, if the test holds; and else zeros, with nothing read.
<%def name="read(pack, array, offset, test=True)" buffered="True" filter="trim">
% if pack.in_words:
    <% words = c.call("common:load_pack", f"({d.global_}const {c(uint32)} *){c.at(array, offset)}", pack=pack.in_words) %>
    ${c.call("common:split_words", words if always(test) else f"{c(test)} ? {words} : {c.call('common:zero_pack', pack=pack.in_words)}", pack=pack)}
% else:
    <% value = c.call("common:load_pack", c.at(array, offset), pack=pack) if pack.size > 1 else array[offset] %>
    ${value if always(test) else f"{c(test)} ? {c(value)} : {capture(zeros, pack)}"}
% endif
</%def>

<%def name="load(name, pack, array, offset, test=True)">
    const ${self.type(pack)} ${name} = ${read(pack, array, offset, test)};
</%def>

<%def name="write(pack, array, offset, value)">
% if pack.size > 1:
    ${c.call("common:store_pack", c.at(array, offset), value, pack=pack)};
% else:
    ${array[offset]} = ${value};
% endif
</%def>
