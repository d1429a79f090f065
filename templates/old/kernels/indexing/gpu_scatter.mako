<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>

## Reads the index of element `i`, and runs the body if it is in range.
<%def name="with_row()">
    const ${index} row = ${common.row_at(k.at.offset("indices"))};
    if (row < 0) {
        *bad_index = 1;
    } else {
        ${caller.body()}
    }
</%def>

<%def name="copy()">
    // Starts the output as ${"a copy of the data" if k.scatter.has_data else "zeros"}.
    ${gpu.first_element()}
% if k.scatter.has_data:
    ${gpu.type(k.pack)} values[${k.work}];
    <%gpu:each_clamped>
        values[n] = ${gpu.read(k.pack, k.scatter.data, k.at.offset("data"))};
    </%gpu:each_clamped>
% endif
    <%gpu:each>
        ${gpu.write(k.pack, k.scatter.out, i * k.pack.size, "values[n]" if k.scatter.has_data else capture(gpu.zeros, k.pack))}
    </%gpu:each>
</%def>

<%def name="reset()">
    // Resets the winner of each index in use.
    <%gpu:elements>
        <%self:with_row>
            winners[${k.winner}] = 0;
        </%self:with_row>
    </%gpu:elements>
</%def>

<%def name="claim()">
    // Finds the last position to hold each index.
    <%gpu:elements>
        <%self:with_row>
            const ${index} own = ${k.at["positions"]};
            ${c.atomic("max", k.winners.write, k.winner, "own")}
        </%self:with_row>
    </%gpu:elements>
</%def>

## Declares the `rows` and the `values` of all of a thread's updates, and reports a bad index.
<%def name="read_updates()">
    ${index} rows[${k.work}];
    ${gpu.type(k.pack)} values[${k.work}];
    bool bad = false;
    <%gpu:each_clamped>
        rows[n] = ${common.row_at(k.at.offset("indices"))};
        values[n] = ${gpu.read(k.pack, k.scatter.updates, k.at.offset("updates"))};
        bad |= rows[n] < 0;
    </%gpu:each_clamped>
    if (bad) {
        *bad_index = 1;
    }
</%def>

<%def name="store()">
    // Stores ${"the updates that won" if k.is_claimed else "each update"}.
    ${gpu.first_element()}
    ${read_updates()}
% if k.is_claimed:
    <%gpu:each_clamped>
        const ${index} row = rows[n];
        rows[n] = row >= 0 && ${k.winners.read[k.winner]} == ${k.at["positions"]} ? row : -1;
    </%gpu:each_clamped>
% endif
    <%gpu:each>
        if (rows[n] >= 0) {
            ${gpu.write(k.pack, k.scatter.out, k.p.in_row("out", k.at, c.var("rows")[n]), "values[n]")}
        }
    </%gpu:each>
</%def>

<%def name="unique()">
<% s, target = k.scatter, k.p.in_row("out", k.at, c.var("rows")[n]) %>
    // Combines each update with the output. No other lands there, so it needs no atomic.
    ${gpu.first_element()}
    ${read_updates()}
    ${gpu.type(k.pack)} old[${k.work}];
    #pragma unroll
    for (int n = 0; n < ${k.work}; ++n) {
        const ${index} i = first + n * ${k.group};
        old[n] = ${gpu.read(k.pack, s.out, target, all_of(i < k.count, c.var("rows")[n] >= 0))};
    }
    <%gpu:each>
        <%loops:unrolled name="m" count="${k.pack.size}" args="m">
            const ${s.wide} value = ${c.convert(gpu.element(k.pack, "values[n]", m), s.dtype, s.wide)};
            ${gpu.element(k.pack, "values[n]", m)} = ${common.result(gpu.element(k.pack, "old[n]", m), "value", 1)};
        </%loops:unrolled>
        if (rows[n] >= 0) {
            ${gpu.write(k.pack, s.out, target, "values[n]")}
        }
    </%gpu:each>
</%def>

<%def name="few()">
<% s, target = k.scatter, let("target", k.p.in_row("out", k.at, row)) %>
    // The first update of each destination combines them all, in order.
    <%gpu:elements>
        <%self:with_row>
            ${s.wide} total = ${c.start(s.fold)};
            ${f"{c(index)} hits = 0;" if s.counts else ""}
            for (${index} position = 0; position < ${k.p.positions.size}; ++position) {
                if (${common.row_at(k.beside("indices", position))} == row) {
                    if (position < ${k.at["positions"]}) {
                        return;
                    }
                    ${c.step(s.fold, "total", c.load(s.updates, k.beside("updates", position), s.wide))}
                    ${"++hits;" if s.counts else ""}
                }
            }
            out[${target}] = ${common.result(s.out[target], "total", "hits")};
        </%self:with_row>
    </%gpu:elements>
</%def>

<%def name="seed()">
    // Empties the accumulators.
    <%gpu:elements>
        totals[i] = ${c.start(k.scatter.fold)};
    % if len(k.targets) > 1:
        hits[i] = 0;
    % endif
    </%gpu:elements>
</%def>

## Applies each of a thread's updates to the tables, at `cell`.
<%def name="apply_updates(tables, cell)">
    ${read_updates()}
    #pragma unroll
    for (int n = 0; n < ${k.work}; ++n) {
        const ${index} i = first + n * ${k.group};
        const ${index} row = rows[n];
        const ${index} cell = i < ${k.count} && row >= 0 ? ${cell} : -1;
        ${k.scatter.wide} value = ${c.convert("values[n]", k.scatter.dtype, k.scatter.wide)};
    % if k.is_paired:
        if (cell >= 0) {
            ${c.atomic("add", tables[0], c.var("cell") * 2 + i % 2, "i % 2 ? 1 : value")}
        }
    % else:
        ${common.apply_merged(tables)}
    % endif
    }
</%def>

<%def name="atomic()">
% if k.is_paired:
    // Two threads take each update: one adds it, and one counts it in the next word.
% else:
    // Applies each update atomically.
% endif
    ${gpu.first_element()}
    ${apply_updates(k.targets, k.target(k.at, row))}
</%def>

<%def name="privatized()">
    // Accumulates in ${d.shared_memory}, so that few atomics reach global memory.
% for table in k.own_tables:
    ${d.shared} ${table.dtype} ${table.name}[${k.capacity}];
% endfor
    for (${index} i = ${d.local_id}; i < ${k.p.cells}; i += ${k.group}) {
        group_totals[i] = ${c.start(k.scatter.fold)};
    % if k.scatter.counts:
        group_hits[i] = 0;
    % endif
    }
    ${d.barrier};

    for (${index} done = (${index})${d.group_id} * ${k.group * k.work}; done < ${k.count}; done += ${k.groups * k.group * k.work}) {
        const ${index} first = done + ${d.local_id};
        ${apply_updates(k.own_tables, k.p.cell_of(k.at, row))}
    }
    ${d.barrier};

    for (${index} i = ${d.local_id}; i < ${k.p.cells}; i += ${k.group}) {
        ${common.apply(k.targets, k.flushed, "group_totals[i]", "group_hits[i]")}
    }
</%def>

<%def name="finish()">
<% total, hits = ("totals[i * 2]", "totals[i * 2 + 1]") if k.is_paired else ("totals[i]", "hits[i]") %>
    // Combines the accumulators with the data, and rounds once.
    ${gpu.first_element()}
    if (first >= ${k.count}) {
        return;
    }
    ${k.scatter.dtype} results[${k.work}];
    #pragma unroll
    for (int n = 0; n < ${k.work}; ++n) {
        // Past the end, reread this thread's own element: `out` may be `data`.
        const ${index} wanted = first + n * ${k.group};
        const ${index} i = wanted < ${k.count} ? wanted : first;
        results[n] = ${common.result(k.scatter.has_data and k.scatter.data[k.place("data")], total, hits)};
    }
    <%gpu:each>
        out[${k.place("out")}] = results[n];
    </%gpu:each>
</%def>
