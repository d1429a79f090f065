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
    <%gpu:elements>
        out[i] = ${k.scatter.data[k.at.offset("data")] if k.scatter.has_data else 0};
    </%gpu:elements>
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

<%def name="store()">
    // Stores ${"the updates that won" if k.is_claimed else "each update"}.
    <%gpu:elements>
        <%self:with_row>
            <%loops:when test="${not k.is_claimed or equal(k.winners.read[k.winner], k.at['positions'])}">
                out[${k.p.in_row("out", k.at, row)}] = updates[${k.at.offset("updates")}];
            </%loops:when>
        </%self:with_row>
    </%gpu:elements>
</%def>

<%def name="seed()">
    // Empties the accumulators.
    <%gpu:elements>
        totals[i] = ${c.start(k.scatter.fold)};
    % if k.scatter.counts:
        hits[i] = 0;
    % endif
    </%gpu:elements>
</%def>

## Combines a total and a count into a cell of the tables.
<%def name="apply(tables, cell, total, hits)">
    ${c.atomic(k.scatter.fold.how, tables[0], cell, total)}
% if k.scatter.counts:
    ${c.atomic("add", tables[1], cell, hits)}
% endif
</%def>

<%def name="atomic()">
    // Applies each update atomically.
    <%gpu:elements>
        <%self:with_row>
            ${apply(k.targets, k.target(k.at, row), c.load(k.scatter.updates, k.at.offset("updates"), k.scatter.wide), 1)}
        </%self:with_row>
    </%gpu:elements>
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

    const ${index} first = (${index})${d.group_id} * ${k.group} + ${d.local_id};
    for (${index} i = first; i < ${k.count}; i += ${k.groups * k.group}) {
        <%self:with_row>
            ${apply(k.own_tables, let("cell", k.p.cell_of(k.at, row)), c.load(k.scatter.updates, k.at.offset("updates"), k.scatter.wide), 1)}
        </%self:with_row>
    }
    ${d.barrier};

    for (${index} i = ${d.local_id}; i < ${k.p.cells}; i += ${k.group}) {
        ${apply(k.targets, k.flushed, "group_totals[i]", "group_hits[i]")}
    }
</%def>

<%def name="finish()">
    // Combines the accumulators with the data, and rounds once.
    <%gpu:elements>
        out[${k.place("out")}] = ${common.result(k.scatter.has_data and k.scatter.data[k.place("data")], "totals[i]", "hits[i]")};
    </%gpu:elements>
</%def>
