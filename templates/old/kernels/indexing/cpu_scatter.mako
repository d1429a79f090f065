## The scatters in which a task has every row of some columns.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="totals" file="cpu_totals.mako"/>

<%def name="copy()">
    // Sets what no update can reach.
    <%cpu:each_task>
        for (${index} n = 0; n < ${k.run.size}; ++n) {
            out[${k.run.start + n}] = ${k.scatter.data[k.source(n)] if k.scatter.has_data else 0};
        }
    </%cpu:each_task>
</%def>

## Applies the updates of the task's columns, from `begin` to `end`. The body fetches ahead.
<%def name="apply_positions(begin, end)">
% if k.unrolls_positions:
    ${c.unroll(k.unroll)}
% endif
    for (${index} position = ${begin}; position < ${end}; ++position) {
        ${caller.body()}
        ${totals.apply_position()}
    }
</%def>

## The hardware does not follow a few columns down the rows.
<%def name="fetch_columns()">
    <%loops:when test="${k.tiles != 1 and bool(k.streams_read) and position + k.lead < k.p.positions.size}">
    % for tensor, array in k.streams_read.items():
        ${cpu.fetch_run(array, k.offset(tensor, position + k.lead), k.tile.size)}
    % endfor
    </%loops:when>
</%def>

<%def name="tiles()">
    // Applies every update of some columns to a private tile, then writes the tile once.
    ${k.totals.dtype} totals[${k.capacity}];  // every row of the tile's columns
% if k.has_carries:
    ${k.scatter.wide} carries[${k.capacity}];
% endif
% if k.scatter.counts:
    ${index} hits[${k.capacity}];
% endif
    <%cpu:each_task>
        for (${index} row = 0; row < ${k.p.length}; ++row) {
            <%loops:when test="${k.starts_from_data and k.tiles != 1 and k.is_dense('data') and row + k.lead < k.p.length}">
                ${cpu.fetch_run(k.scatter.data, k.offset("data", row + k.lead), k.tile.size)}
            </%loops:when>
            <%loops:over name="n" end="${k.tile.size}" args="n">
                totals[${k.slot(row, n)}] = ${k.scatter.data[k.offset("data", row, n)] if k.starts_from_data else c.start(k.scatter.fold)};
            % if k.scatter.counts:
                hits[${k.slot(row, n)}] = 0;
            % endif
            </%loops:over>
        }
        ${totals.clear_carries(k.is_long)}
        <%self:apply_positions begin="${0}" end="${k.p.positions.size}">
            ${fetch_columns()}
        </%self:apply_positions>
    % if k.scatter.stepwise and k.is_one_run:
        ${cpu.write(k.offset("out", 0), k.totals, 0, k.p.length)}
    % elif k.scatter.stepwise and k.is_dense("out"):
        for (${index} row = 0; row < ${k.p.length}; ++row) {
            ${cpu.write(k.offset("out", row), k.totals, k.slot(row, 0), k.tile.size)}
        }
    % elif k.scatter.stepwise:
        <%totals:each_cell args="n">
            out[${k.offset("out", row, n)}] = totals[${k.slot(row, n)}];
        </%totals:each_cell>
    % else:
        ${totals.finish_rows()}
    % endif
    </%cpu:each_task>
</%def>

<%def name="ranges()">
    // Owns a range of columns, and applies each of their updates where it lands.
    <%cpu:each_task>
        ${totals.start_rows()}
        ${totals.clear_carries(k.is_long)}
        <%self:apply_positions begin="${0}" end="${k.p.positions.size}">
            <%loops:when test="${k.fetches_rows and position + k.rows_ahead < k.p.positions.size}">
                const ${index} soon = ${common.row_at(k.offset("indices", position + k.rows_ahead))};
                ${cpu.fetch_row(k.totals, k.cell(maximum(c.var("soon"), 0), 0).total, k.tile.size)}
            </%loops:when>
            ${fetch_columns()}
        </%self:apply_positions>
        ${totals.finish_rows()}
    </%cpu:each_task>
</%def>
