## A deterministic scatter. gpu_radix.mako sorts between `label` and `presum`.
<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="label()">
    // Gives each update its destination as a key; a bad index sorts last.
    <%gpu:elements>
        const ${index} row = ${common.row_at(k.at.offset("indices"))};
        if (row < 0) {
            *bad_index = 1;
        }
        keys[i] = row < 0 ? ${k.bad_key} : ${k.key};
        order[i] = ${k.at.offset("updates")};
    </%gpu:elements>
</%def>

<%def name="sorted_half()">
% if k.sort.start != 0:
    keys += ${k.sort.start};
    order += ${k.sort.start};
% endif
</%def>

<%def name="take(entry)">
    ${c.step(k.scatter.fold, "total", c.load(k.scatter.updates, k.update_at(entry), k.scatter.wide))}
</%def>

<%def name="presum()">
    // Combines each aligned run of updates that all share a destination.
    ${sorted_half()}
    <%gpu:elements>
        if (keys[${k.begin}] == keys[${k.begin + (k.run - 1)}]) {
            ${k.scatter.wide} total = ${c.start(k.scatter.fold)};
            for (int n = 0; n < ${k.run}; ++n) {
                ${take(k.begin + n)}
            }
            run_totals[i] = total;
        }
    </%gpu:elements>
</%def>

<%def name="combine()">
<% entry, target = c.var("entry"), k.target(c.var("key")) %>
    // The first update of each destination combines them all, in order.
    ${sorted_half()}
    <%gpu:elements>
        const ${index} key = keys[${k.begin}];
    % if k.begin == 0:
        if (key != ${k.bad_key}) {
    % else:
        if (key != ${k.bad_key} && (${k.begin} == 0 || keys[${k.begin - 1}] != key)) {
    % endif
            ${k.scatter.wide} total = ${c.start(k.scatter.fold)}${", carry = 0" if k.carry else ""};
            ${index} entry = ${k.begin};
            while (entry < ${k.entries} && keys[entry] == key) {
                if (entry % ${k.run} == 0 && entry + ${k.run} <= ${k.entries} && keys[entry + ${k.run - 1}] == key) {
                    ${state.take(k.scatter.fold, Type(k.scatter.wide), "total", k.run_totals.read[k.run_at(entry)], k.carry)}
                    entry += ${k.run};
                } else {
                    ${take(entry)}
                    ++entry;
                }
            }
            out[${target}] = ${common.result(k.scatter.out[target], "total", entry - k.begin)};
        }
    </%gpu:elements>
</%def>
