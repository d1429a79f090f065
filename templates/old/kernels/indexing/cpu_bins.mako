## A scatter in two passes: the updates are listed by bins of rows, and then each bin applies its own.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="totals" file="cpu_totals.mako"/>

## Prefetches `count` entries.
<%def name="fetch_entries(start, count)">
% for array in k.entry_arrays:
    ${c.helper("cpu:fetch_far")}(${c.at(array.read, start)}, ${c.grouped(count)} * sizeof *${array.name});
% endfor
</%def>

<%def name="list()">
    // Lists one part of the updates by bin. Those of a bin stay in order.
    <%cpu:each_task>
        ${d.global_}${index} *own_starts = &starts[${k.task * k.pitch}];
        for (${index} bin = 0; bin <= ${k.bins}; ++bin) {
            own_starts[bin] = 0;
        }
        // Counts them, and fetches the list, which will be written out of order.
        <%loops:pieces name="done" size="count" end="${k.run.size}" step="${k.batch}" args="done, count">
            ${fetch_entries(k.first_entry + done * k.listed, count * k.listed)}
            for (${index} position = ${k.run.start + done}; position < ${k.run.start + done + count}; ++position) {
            % if k.lists_columns and k.is_dense("updates"):
                ${cpu.fetch_row(k.scatter.updates, k.offset("updates", position), k.listed)}
            % endif
                <%loops:over name="n" end="${k.listed}" args="n">
                    ${totals.find_row(k.offset("indices", position, n))}
                    ++own_starts[row >> ${k.row_bits}];
                </%loops:over>
            }
        </%loops:pieces>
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
                % if k.lists_columns:
                    places[entry] = (row & ${c.grouped(k.bin_rows - 1)}) << ${k.column_bits} | ${n};
                % else:
                    places[entry] = row;
                % endif
                % if k.by_slice:
                    listed_positions[entry] = position;
                % else:
                    listed_updates[entry] = ${k.scatter.updates[k.offset("updates", position, n)]};
                % endif
                }
            </%loops:over>
        }
    </%cpu:each_task>
</%def>

## Fetches the slice of a later entry, which may be in the next part.
<%def name="fetch_slice()">
% if k.parts == 1:
    const ${index} soon = entry + ${k.entries_ahead};
    if (soon < end) {
% else:
    const ${index} soon = entry + ${k.entries_ahead} + (entry + ${k.entries_ahead} < end ? 0 : next_start - end);
    if (soon < next_end) {
% endif
        ${cpu.fetch_row(k.scatter.updates, k.offset("updates", c.var("listed_positions")[c.var("soon")]), k.tile.size)}
    % if k.fetches_rows:
        ${cpu.fetch_row(k.out, k.offset("out", c.var("places")[c.var("soon")]), k.tile.size)}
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
        % if k.parts != 1:
            const ${index} next_start = ${k.start(k.after(part))};
            const ${index} next_end = ${k.end(k.after(part))};
            ${fetch_entries(c.var("next_start"), minimum(c.var("next_end") - c.var("next_start"), k.run_entries * 4))}
        % endif
            for (${index} entry = ${k.start(part)}; entry < end; ++entry) {
            % if k.lists_columns:
                const ${index} row = ${k.rows.start} + (places[entry] >> ${k.column_bits});
                const ${index} column = places[entry] & ${k.block - 1};
            % else:
                const ${index} row = places[entry];
            % endif
            % if k.by_slice:
                const ${index} position = listed_positions[entry];
                % if k.is_dense("updates"):
                ${fetch_slice()}
                % endif
                ${totals.apply_slice()}
            % else:
                ${totals.apply_element(c.var("column") if k.lists_columns else 0, k.listed_updates.read, entry)}
            % endif
            }
        </%loops:over>
        ${totals.finish_rows()}
    </%cpu:each_task>
</%def>
