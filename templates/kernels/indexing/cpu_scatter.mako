<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="find_row(offset)">
    const ${index} row = ${common.row_at(offset)};
    if (row < 0) {
        *bad_index = 1;
        continue;
    }
</%def>

## Applies the updates at `position` to `k.totals` and `hits`, whose rows are `pitch` apart.
<%def name="apply_position(pitch, hits)">
<% one_row = k.p.inner.stride("indices") == 0 %>
% if one_row:
    ${find_row(k.offset("indices", position))}
% endif
    <%loops:over name="n" end="${k.tile.size}" unroll="${None if one_row else k.unroll}" args="n">
    % if not one_row:
        ${find_row(k.offset("indices", position, n))}
    % endif
        ${common.take_update(k.totals, row * pitch + n, k.offset("updates", position, n))}
    % if k.scatter.counts:
        ++${hits}[${row * pitch + n}];
    % endif
    </%loops:over>
</%def>

<%def name="write_result(row, column, total, hits)">
    out[${k.offset("out", row, column)}] = ${common.result(k.scatter.has_data and k.scatter.data[k.offset("data", row, column)], total, hits)};
</%def>

<%def name="copy()">
    // Sets what no update can reach.
    <%cpu:each_task>
        for (${index} n = 0; n < ${k.run.size}; ++n) {
            out[${k.run.start + n}] = ${k.scatter.data[k.source(n)] if k.scatter.has_data else 0};
        }
    </%cpu:each_task>
</%def>

<%def name="tiles()">
    // Applies every update of some columns to a private tile, then writes the tile once.
    ${k.totals.dtype} totals[${k.capacity}];  // every row of the tile's columns
% if k.scatter.counts:
    ${index} hits[${k.capacity}];
% endif
    <%cpu:each_task>
        for (${index} row = 0; row < ${k.p.length}; ++row) {
            <%loops:when test="${k.starts_from_data and k.tiles != 1 and k.is_dense('data') and row + k.lead < k.p.length}">
                ${cpu.fetch_run(k.scatter.data, k.offset("data", row + k.lead), k.tile.size)}
            </%loops:when>
            <%loops:over name="n" end="${k.tile.size}" args="n">
                totals[${row * k.columns + n}] = ${k.scatter.data[k.offset("data", row, n)] if k.starts_from_data else c.start(k.scatter.fold)};
            % if k.scatter.counts:
                hits[${row * k.columns + n}] = 0;
            % endif
            </%loops:over>
        }
    % if k.p.inner.size == 1:
        ${c.unroll(k.unroll)}
    % endif
        for (${index} position = 0; position < ${k.p.positions.size}; ++position) {
            <%loops:when test="${k.tiles != 1 and bool(k.streams_read) and position + k.lead < k.p.positions.size}">
            % for tensor, array in k.streams_read.items():
                ${cpu.fetch_run(array, k.offset(tensor, position + k.lead), k.tile.size)}
            % endfor
            </%loops:when>
            ${apply_position(k.columns, "hits")}
        }
    % if k.scatter.stepwise and k.is_one_run:
        ${cpu.write(k.offset("out", 0), k.totals, 0, k.p.length)}
    % else:
        for (${index} row = 0; row < ${k.p.length}; ++row) {
        % if k.scatter.stepwise and k.is_dense("out"):
            ${cpu.write(k.offset("out", row), k.totals, row * k.columns, k.tile.size)}
        % else:
            <%loops:over name="n" end="${k.tile.size}" args="n">
            % if k.scatter.stepwise:
                out[${k.offset("out", row, n)}] = totals[${row * k.columns + n}];
            % else:
                ${write_result(row, n, k.totals[row * k.columns + n], c.var("hits")[row * k.columns + n])}
            % endif
            </%loops:over>
        % endif
        }
    % endif
    </%cpu:each_task>
</%def>

<%def name="each_owned_cell()">
    for (${index} row = ${k.rows.start}; row < ${k.rows.end}; ++row) {
        <%loops:over name="n" end="${k.tile.size}" args="n">
            ${caller.body(n)}
        </%loops:over>
    }
</%def>

<%def name="ranges()">
    // Owns a range of rows, and applies the updates that land in it.
    <%cpu:each_task>
    % if k.scatter.stepwise and k.scatter.has_data:
        if (data != out) {
            <%self:each_owned_cell args="n">
                out[${k.cell(row, n)}] = data[${k.offset("data", row, n)}];
            </%self:each_owned_cell>
        }
    % else:
        <%self:each_owned_cell args="n">
            ${k.totals[k.cell(row, n)]} = ${c.start(k.scatter.fold)};
        % if k.scatter.counts:
            hits[${k.cell(row, n)}] = 0;
        % endif
        </%self:each_owned_cell>
    % endif

        for (${index} first = 0; first < ${k.p.positions.size}; first += ${k.batch}) {
            // Listing this range's updates first leaves no branch to mispredict.
            ${index} targets[${k.block}], sources[${k.block}];
            int found = 0;
            const ${index} end = ${minimum(first + k.batch, k.p.positions.size)};
            for (${index} position = first; position < end; ++position) {
                <%loops:over name="n" end="${k.listed}" args="n">
                    ${find_row(k.offset("indices", position, n))}
                    targets[found] = ${k.cell(row, n)};
                    sources[found] = ${k.offset("updates", position, n)};
                % if k.parts == 1:
                    ++found;
                % else:
                    found += (row >= ${k.rows.start}) & (row < ${k.rows.end});
                % endif
                </%loops:over>
            }
            ${c.unroll(k.unroll) if k.run_size == 1 else ""}
            for (int n = 0; n < found; ++n) {
                const ${index} target = targets[n], source = sources[n];
            % if k.vectors_end != 0:
                if (n + ${k.rows_ahead} < found) {
                    ${cpu.fetch_row(k.scatter.updates, c.var("sources")[n + k.rows_ahead], k.run_size)}
                    ${cpu.fetch_row(k.totals, c.var("targets")[n + k.rows_ahead], k.run_size)}
                }
                for (${index} m = 0; m < ${k.vectors_end}; m += ${k.lanes}) {
                    ${common.take_update(k.totals, c.var("target") + m, c.var("source") + m, k.lanes)}
                }
            % endif
            % if k.vectors_end != k.run_size:
                <%loops:over name="m" start="${k.vectors_end}" end="${k.run_size}" args="m">
                    ${common.take_update(k.totals, c.var("target") + m * k.cell_step, c.var("source") + m * k.p.inner.stride("updates"))}
                </%loops:over>
            % endif
            % if k.scatter.counts:
                <%loops:over name="m" end="${k.run_size}" args="m">
                    ++hits[${c.var("target") + m}];
                </%loops:over>
            % endif
            }
        }
    % if not k.scatter.stepwise:

        <%self:each_owned_cell args="n">
            ${write_result(row, n, k.totals[k.cell(row, n)], c.var("hits")[k.cell(row, n)])}
        </%self:each_owned_cell>
    % endif
    </%cpu:each_task>
</%def>
