## A deterministic scatter. gpu_radix.mako sorts between `label` and `presum`.
<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="label()">
    <%gpu:elements>
<%
    at = c.walk("i", p.outer, p.positions, p.inner) if p.by_element else c.walk("i", p.positions)
    key = c.var("row")
    if p.by_element:
        key = (at["outer"] * p.length + key) * p.inner.size + at["inner"]
%>\
        ${c.declare(at.offset("indices"), key, at.offset("updates"))}
        const ${c.index} row = ${common.row_at(at.offset("indices"))};
        if (row < 0) {
            *bad_index = 1;
        }
        keys[i] = row < 0 ? ${limit} : ${key};
        order[i] = ${at.offset("updates")};
    </%gpu:elements>
</%def>

<%def name="sorted_half()">\
% if start != 0:
    keys += ${start};
    order += ${start};
% endif
</%def>

<%def name="presum()">
    ${sorted_half()}\
    <%gpu:elements>
<%
    at = c.walk("i", ("runs", runs)) if p.by_element else c.walk("i", p.outer, ("runs", runs), p.inner)
    begin = c.let("begin", at["runs"] * run)
    lane = at.offset("updates")
%>\
        ${c.declare(begin, lane)}
        if (keys[${begin}] == keys[${begin + (run - 1)}]) {
            ${u.accumulator} total = ${c.identity(u.how, u.accumulator)};
            for (int n = 0; n < ${run}; ++n) {
                ${c.update(u.how, u.accumulator, "total", common.update_at(lane + c.var(f"order[{c(begin + c.var('n'))}]")))}
            }
            run_totals[i] = total;
        }
    </%gpu:elements>
</%def>

<%def name="combine()">
    ${sorted_half()}\
    <%gpu:elements>
<%
    key, entry = c.var("key"), c.var("entry")
    if p.by_element:
        begin, lane, presummed = c.var("i"), 0, entry // run
        to = c.walk(key, p.outer, ("length", p.length), p.inner)
        target = to.offset("out") + to["length"] * p.axis_stride["out"]
    else:
        at = c.walk("i", p.outer, ("positions", entries), p.inner)
        begin, lane = at["positions"], at.offset("updates")
        presummed = (at["outer"] * runs + entry // run) * p.inner.size + at["inner"]
        target = at.offset("out") + key * p.axis_stride["out"]
    target = c.let("target", target)
    first = "" if begin == 0 else f" && ({c(begin)} == 0 || keys[{c(begin - 1)}] != key)"
%>\
        ${c.declare(begin)}
        const ${c.index} key = keys[${begin}];
        if (key != ${limit}${first}) {
            ${c.declare(lane, presummed, target)}
            ${u.accumulator} total = ${c.identity(u.how, u.accumulator)};
            ${c.index} entry = ${begin};
            while (entry < ${entries} && keys[entry] == key) {
                if (entry % ${run} == 0 && entry + ${run} <= ${entries} && keys[entry + ${run - 1}] == key) {
                    ${c.update(u.how, u.accumulator, "total", f"run_totals[{c(presummed)}]")}
                    entry += ${run};
                } else {
                    ${c.update(u.how, u.accumulator, "total", common.update_at(lane + c.var("order[entry]")))}
                    ++entry;
                }
            }
        % if u.counts:
            const ${c.index} hits = ${entry - begin};
        % endif
            out[${target}] = ${common.result(f"out[{c(target)}]", "total", "hits")};
        }
    </%gpu:elements>
</%def>
