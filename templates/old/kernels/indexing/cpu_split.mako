## A scatter of many updates to few places: each part of them fills a table, and the tables merge.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="scatter" file="cpu_scatter.mako"/>
<%namespace name="totals" file="cpu_totals.mako"/>

<%def name="partial()">
    // Applies one part of some columns' updates to a table of its own${", a block at a time" if k.in_blocks else ""}.
    <%cpu:each_task>
    % for table in k.own_tables:
        ${d.global_}${table.dtype} *own_${table.name} = &${table.name}[${k.task * k.pitch}];
    % endfor
        for (${index} cell = 0; cell < ${k.pitch}; ++cell) {
            own_totals[cell] = ${c.start(k.scatter.fold)};
        % for table in k.own_tables[1:]:
            own_${table.name}[cell] = 0;
        % endfor
        }
    % if not k.in_blocks:
        ${apply(k.run.start, k.run.end)}
    % else:
        for (${index} first = ${k.run.start}; first < ${k.run.end}; first += ${k.block}) {
            ${apply(first, let("end", minimum(first + k.block, k.run.end)))}
            ${set_aside()}
        }
        for (${index} cell = 0; cell < ${k.pitch}; ++cell) {
            own_totals[cell] += own_carries[cell];
        }
    % endif
    </%cpu:each_task>
</%def>

<%def name="apply(begin, end)">
    <%scatter:apply_positions begin="${begin}" end="${end}">
        <%loops:when test="${all_of(k.fetches_inputs, position + k.lead < k.p.positions.size)}">
        % for tensor, array in k.streams_read.items():
            ${cpu.fetch_row(array, k.offset(tensor, position + k.lead), k.tile.size)}
        % endfor
        </%loops:when>
        <%loops:when test="${all_of(k.is_uncached, k.soon(position) < k.p.positions.size)}">
            <%loops:over name="n" end="${k.tile.size}" args="n">
                const ${index} row = ${common.row_at(k.offset("indices", k.soon(position), n))};
                ${c.prefetch(f"own_totals + {c(k.slot(row, n))}")}
            </%loops:over>
        </%loops:when>
    </%scatter:apply_positions>
</%def>

<%def name="set_aside()">
<% t, cell = k.vector_of(k.scatter.wide), c.var("cell") %>
    // Sets the block's sums aside. What that rounds off starts the next block.
    for (${index} cell = 0; cell < ${k.pitch}; cell += ${k.lanes}) {
        ${t} earlier = ${c.load(k.carries, cell, t)};
        ${t} block = ${c.load(k.totals, cell, t)};
        ${state.take(k.scatter.fold, t, "earlier", c.constant(t, 0), "block")}
        ${c.store(k.carries, cell, "earlier", t)}
        ${c.store(k.totals, cell, "block", t)}
    }
</%def>

<%def name="merge()">
<% s, cell = k.scatter, k.first_cell(c.var("part")) + n %>
    // Merges some rows of the parts' tables, in order.
    ${s.wide} merged[${k.capacity}];
% if s.counts:
    ${index} landed[${k.capacity}];
% endif
    <%cpu:each_task>
        for (${index} n = 0; n < ${k.size}; ++n) {
            merged[n] = ${c.start(s.fold)};
        % if s.counts:
            landed[n] = 0;
        % endif
        }
        for (${index} part = 0; part < ${k.parts}; ++part) {
            for (${index} n = 0; n < ${k.size}; ++n) {
            % if s.replaces:
                merged[n] = hits[${cell}] ? totals[${cell}] : merged[n];
            % else:
                ${c.step(s.fold, "merged[n]", c.var("totals")[cell])}
            % endif
            % if s.counts:
                landed[n] += hits[${cell}];
            % endif
            }
        }
        <%totals:each_cell args="n">
            ${totals.write_result(row, n, k.slot(row, n))}
        </%totals:each_cell>
    </%cpu:each_task>
</%def>
