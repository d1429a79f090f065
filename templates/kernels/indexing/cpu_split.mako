## A scatter of many updates to few places: each part of them fills a table, and the tables merge.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="scatter" file="cpu_scatter.mako"/>
<%namespace name="totals" file="cpu_totals.mako"/>

<%def name="partial()">
    // Applies one part of some columns' updates to a table of its own.
    <%cpu:each_task>
    % for table in k.own_tables:
        ${d.global_}${table.dtype} *own_${table.name} = &${table.name}[${k.task * k.pitch}];
    % endfor
        for (${index} cell = 0; cell < ${k.p.length * k.columns}; ++cell) {
            own_totals[cell] = ${c.start(k.scatter.fold)};
        % for table in k.own_tables[1:]:
            own_${table.name}[cell] = 0;
        % endfor
        }
        <%scatter:apply_positions begin="${k.run.start}" end="${k.run.end}">
            ${scatter.fetch_columns()}
        </%scatter:apply_positions>
    </%cpu:each_task>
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
