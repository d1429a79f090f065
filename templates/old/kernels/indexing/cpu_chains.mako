## The scatter of whole slices: positions that share an index are chained, and then combined.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="totals" file="cpu_totals.mako"/>

<%def name="link()">
    // Chains together the positions that share an index.
    for (${index} row = 0; row < ${k.p.length}; ++row) {
        heads[row] = -1;
    }
% if k.scatter.replaces:
    for (${index} position = 0; position < ${k.p.positions.size}; ++position) {
% else:
    // Backwards, so that each chain runs forwards.
    for (${index} position = ${k.p.positions.size - 1}; position >= 0; --position) {
% endif
        ${totals.find_row(k.index_at(position))}
    % if not k.scatter.replaces:
        links[position] = heads[row];
    % endif
        heads[row] = position;
    }
</%def>

## Puts in `staged` the outputs of `size` columns from `left`, from the chain that starts at `head`.
<%def name="combine_chain(left, size)">
<% s = k.scatter; old = s.data[k.offset("data", k.at["length"], left + n)] if s.has_data else 0 %>
    if (head < 0) {
        for (${index} n = 0; n < ${size}; ++n) {
            staged[n] = ${old};
        }
    } else {
    % if s.replaces:
        for (${index} n = 0; n < ${size}; ++n) {
            staged[n] = updates[${k.offset("updates", c.var("head"), left + n)}];
        }
    % else:
        ${totals.start_chain(size)}
        for (${index} position = head; position >= 0; position = links[position]) {
            ${totals.take_slice(0, position, left, size)}
            ${totals.count_link(size)}
        }
        for (${index} n = 0; n < ${size}; ++n) {
            staged[n] = ${common.result(old, "totals[n]", "hits")};
        }
    % endif
    }
</%def>

<%def name="fetch_chain(position, left, size)">
    if (${position} >= 0) {
        ${cpu.fetch_run(k.scatter.updates, k.offset("updates", c.var(position), left), size)}
    }
</%def>

<%def name="slices()">
    // Combines each destination slice with its chain of updates, and writes it once.
    <%cpu:each_task>
        const ${index} head = heads[${k.at["length"]}];
    % if k.scatter.has_data:
        if (head < 0 && data == out) {
            ${"return" if k.tasks == 1 else "continue"};
        }
    % endif
    % if k.fetches:
        const ${index} soon = heads[${minimum(k.at["length"] + 2, k.p.length - 1)}];
        % if not k.scatter.replaces:
        const ${index} after_soon = soon < 0 ? -1 : links[soon];
        % endif
    % endif
        // In short pieces, so that reading, writing and fetching a later chain all overlap.
        <%loops:pieces name="done" size="size" end="${k.tile.size}" step="${k.piece}" args="done, size">
        % if k.fetches:
            ${fetch_chain("soon", done, size)}
            ${"" if k.scatter.replaces else fetch_chain("after_soon", done, size)}
        % endif
            ${k.scatter.dtype} staged[${k.piece}];
            ${combine_chain(done, size)}
        % if k.is_dense("out"):
            ${cpu.write(k.offset("out", k.at["length"], done), k.staged, 0, size)}
        % else:
            for (${index} n = 0; n < ${size}; ++n) {
                out[${k.offset("out", k.at["length"], done + n)}] = staged[n];
            }
        % endif
        </%loops:pieces>
    </%cpu:each_task>
</%def>
