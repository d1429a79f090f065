## A scatter whose time and scratch follow its updates, though duplicates must meet before they land.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="totals" file="cpu_totals.mako"/>

<%def name="hash()">
    // Chains the entries that share a destination. Only the first of each chain keeps its key.
    for (${index} n = 0; n < ${k.lists[0].count}; ++n) {
        slots[n] = -1;
    }
    for (${index} n = ${k.entries - 1}; n >= 0; --n) {
        const ${index} row = ${common.row_at(k.entry(n).offset("indices"))};
        keys[n] = row < 0 ? -1 : ${k.key(n)};
        if (row < 0) {
            *bad_index = 1;
            continue;
        }
        ${index} slot = (ulong)keys[n] * 0x9e3779b97f4a7c15uL >> (64 - ${k.slot_bits});
        while (slots[slot] >= 0 && keys[slots[slot]] != keys[n]) {
            slot = (slot + 1) & (${k.lists[0].count - 1});
        }
        links[n] = slots[slot];
        slots[slot] = n;
        if (links[n] >= 0) {
            keys[links[n]] = -1;
        }
    }
</%def>

<%def name="apply()">
<% s, entry, key = k.scatter, c.var("entry"), c.var("key") %>
    // Combines each chain of updates, in order, with its destination.
    <%cpu:each_task>
        const ${index} key = keys[${k.at["entries"]}];
        if (key >= 0) {
            ${totals.start_chain(k.tile.size)}
            for (${index} next = ${k.at["entries"]}; next >= 0; next = links[next]) {
                const ${index} entry = next;
            % if k.p.by_element:
                ${totals.take(k.cell(0, 0), s.updates, k.entry(entry).offset("updates"))}
            % else:
                ${totals.take_slice(0, entry, 0, k.tile.size)}
            % endif
                ${totals.count_link(k.tile.size)}
            }
            <%loops:over name="n" end="${k.tile.size}" args="n">
                out[${k.target(key, n)}] = ${common.result(s.out[k.target(key, n)], c.var("totals")[n], "hits")};
            </%loops:over>
        }
    </%cpu:each_task>
</%def>
