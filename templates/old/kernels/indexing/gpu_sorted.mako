## A scatter in sorted order. gpu_radix.mako sorts between `label` and `runs`.
<%namespace name="loops" file="/kernels/loops.mako"/>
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

<%def name="sorted_half(*arrays)">
% for array in arrays if k.sort.start != 0 else ():
    ${array} += ${k.sort.start};
% endfor
</%def>

<%def name="each_column()">
    <%loops:unrolled name="m" count="${k.pack.size}" args="m">${caller.body(m)}</%loops:unrolled>
</%def>

<%def name="total(m)" buffered="True">${gpu.element(k.sums, "totals", m)}</%def>

## Writes the output of `key`, from `old` and the `totals` of so many updates.
<%def name="finish(old, hits)">
    ${gpu.type(k.pack)} results;
    <%self:each_column args="m">
        ${gpu.element(k.pack, "results", m)} = ${common.result(gpu.element(k.pack, old, m), total(m), hits)};
    </%self:each_column>
    ${gpu.write(k.pack, k.scatter.out, k.target(c.var("key")), "results")}
</%def>

<%def name="runs()">
<% s, key, (heads, tails) = k.scatter, c.var("key"), k.ends %>
    // Combines a run of sorted updates, and writes each destination that has none outside it.
    ${sorted_half("keys", "order")}
    <%gpu:elements>
        const ${index} earlier_key = ${f"{c(k.begin)} > 0 ? keys[{c(k.begin - 1)}] : -1" if k.begin != 0 else -1};
        const ${index} end = ${minimum(k.begin + k.run, k.entries)};
        ${gpu.type(k.sums)} totals = ${gpu.zeros(k.sums)};
        ${index} hits = 0;
        for (${index} first = ${k.begin}; first < end; first += ${k.depth}) {
            ${index} own_keys[${k.depth + 1}];
            #pragma unroll
            for (int n = 0; n <= ${k.depth}; ++n) {
                own_keys[n] = first + n < ${k.entries} ? keys[first + n] : ${k.bad_key};
            }
            ${gpu.type(k.pack)} values[${k.depth}]${f", old[{k.depth}]" if s.reads_data else ""};
            #pragma unroll
            for (int n = 0; n < ${k.depth}; ++n) {
                const ${index} update = order[${minimum(first + n, k.entries - 1)}];
                values[n] = ${gpu.read(k.pack, s.updates, k.at.offset("updates") + c.var("update"))};
            % if s.reads_data:
                const ${index} key = own_keys[n];
                const bool finishes = key != own_keys[n + 1] && key != earlier_key;
                old[n] = ${gpu.read(k.pack, s.out, k.target(key), c.var("finishes"))};
            % endif
            }
            #pragma unroll
            for (int n = 0; n < ${k.depth}; ++n) {
                const ${index} key = own_keys[n];
                <%self:each_column args="m">
                    const ${s.wide} value = ${c.convert(gpu.element(k.pack, "values[n]", m), s.dtype, s.wide)};
                    ${total(m)} = hits ? ${c.merged(s.fold, total(m), "value")} : value;
                </%self:each_column>
                ++hits;
                if (key == own_keys[n + 1]) {
                    continue;
                }
                if (key == earlier_key) {
                    ${gpu.write(k.sums, heads.write, k.part(), "totals")}
                } else {
                    ${finish("old[n]", "hits")}
                }
                hits = 0;
            }
        }
        if (hits > 0 && end < ${k.entries}) {
            ${gpu.write(k.sums, tails.write, k.part(), "totals")}
        }
    </%gpu:elements>
</%def>

<%def name="take_part(parts, runs_on)">
    ${gpu.load("part", k.sums, parts.read, k.part(runs_on))}
    <%self:each_column args="m">
        ${state.take(k.scatter.fold, Type(k.scatter.wide), total(m), gpu.element(k.sums, "part", m), c.var("carry")[m] if k.carries else None)}
    </%self:each_column>
</%def>

<%def name="join()">
<% s, (heads, tails) = k.scatter, k.ends %>
    // Finishes the destination whose updates start in this run, if they go on past its end.
    ${sorted_half("keys")}
    <%gpu:elements>
        const ${index} end = ${k.begin + k.run};
        if (end >= ${k.entries}) {
            return;
        }
        const ${index} key = keys[end - 1];
        if (key == ${k.bad_key} || keys[end] != key || (${k.begin} > 0 && keys[${k.begin - 1}] == key)) {
            return;
        }
        const ${index} stop = ${keys_below(c.var("key") + 1)};
        const ${index} later_runs = (stop - end - 1) / ${k.run} + 1;
        ${gpu.type(k.sums)} totals = ${gpu.read(k.sums, tails.read, k.part())};
    % if k.carries:
        ${s.wide} carry[${k.pack.size}] = {0};
    % endif
        #pragma unroll ${max(min(256 // k.sums.bytes, 8), 1)}
        for (${index} n = 1; n < later_runs; ++n) {
            ${take_part(tails, n)}
        }
        ${take_part(heads, c.var("later_runs"))}
    % if s.reads_data:
        ${gpu.load("old", k.pack, s.out, k.target(c.var("key")))}
    % endif
    % if s.counts:
        const ${index} hits = stop - ${keys_below("key")};
    % endif
        ${finish("old", "hits")}
    </%gpu:elements>
</%def>

<%def name="keys_below(key)">${c.call("segments/common:bounds_below", "keys", 1, k.entries, k.bad_key, 0, key, of=index, to=index)}</%def>
