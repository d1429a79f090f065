## A scatter in two passes: the updates are listed by bins of rows, and then each bin applies its own.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="totals" file="cpu_totals.mako"/>

<%def name="list()">
    // Lists one part of the updates by bin. Those of a bin stay in order.
    <%cpu:each_task>
        ${d.global_}${index} *own_starts = &starts[${k.task * k.pitch}];
        for (${index} bin = 0; bin <= ${k.bins}; ++bin) {
            own_starts[bin] = 0;
        }
        for (${index} position = ${k.run.start}; position < ${k.run.end}; ++position) {
            <%loops:over name="n" end="${k.listed}" args="n">
                ${totals.find_row(k.offset("indices", position, n))}
                ++own_starts[row >> ${k.row_bits}];
            </%loops:over>
        }
        ${index} bin_end = ${k.first_entry};
        for (${index} bin = 0; bin <= ${k.bins}; ++bin) {
            bin_end += own_starts[bin];
            own_starts[bin] = bin_end;
        }
        // Each bin fills from its end, which so moves to its start.
        for (${index} position = ${k.run.end - 1}; position >= ${k.run.start}; --position) {
            <%loops:over name="n" end="${k.listed}" args="n">
                const ${index} row = ${common.row_at(k.offset("indices", position, n))};
                if (row >= 0) {
                    const ${index} entry = --own_starts[row >> ${k.row_bits}];
                    listed_rows[entry] = row;
                % if k.by_slice:
                    listed_positions[entry] = position;
                % else:
                    listed_updates[entry] = ${k.scatter.updates[k.offset("updates", position, n)]};
                % endif
                % if k.lists_columns:
                    listed_columns[entry] = ${n};
                % endif
                }
            </%loops:over>
        }
    </%cpu:each_task>
</%def>

## Fetches the slice of a later entry, which may be in the next part.
<%def name="fetch_slice(part)">
    const ${index} soon = entry + ${k.entries_ahead} < end ? entry + ${k.entries_ahead} : ${k.start(k.after(part))} + (entry + ${k.entries_ahead} - end);
    if (soon < ${k.end(k.after(part))}) {
        ${cpu.fetch_row(k.scatter.updates, k.offset("updates", c.var("listed_positions")[c.var("soon")]), k.tile.size)}
    % if k.fetches_rows:
        ${cpu.fetch_row(k.out, k.offset("out", c.var("listed_rows")[c.var("soon")]), k.tile.size)}
    % endif
    }
</%def>

<%def name="apply()">
<% entry = c.var("entry") %>
    // Owns a bin of rows, and applies the updates that each part listed for it.
% for array in k.own_arrays:
    ${array.dtype} ${array.name}[${k.capacity}];
% endfor
    <%cpu:each_task>
        ${totals.start_rows()}
    % if k.has_carries:
        ${index} entries = 0;
        <%loops:over name="part" end="${k.parts}" args="part">
            entries += ${k.end(part) - k.start(part)};
        </%loops:over>
        ${totals.clear_carries(k.is_long)}
    % endif
        <%loops:over name="part" end="${k.parts}" args="part">
            const ${index} end = ${k.end(part)};
            for (${index} entry = ${k.start(part)}; entry < end; ++entry) {
                const ${index} row = listed_rows[entry];
            % if k.by_slice:
                const ${index} position = listed_positions[entry];
                % if k.is_dense("updates"):
                ${fetch_slice(part)}
                % endif
                ${totals.apply_slice()}
            % else:
                ${totals.apply_element(c.var("listed_columns")[entry] if k.lists_columns else 0, k.listed_updates.read, entry)}
            % endif
            }
        </%loops:over>
        ${totals.finish_rows()}
    </%cpu:each_task>
</%def>
