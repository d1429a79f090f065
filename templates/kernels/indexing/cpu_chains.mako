## The scatter of whole slices: positions that share an index are chained, and then combined.
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="scatter" file="cpu_scatter.mako"/>
<%! from opsmith.plan.expr import capped, minimum %>

<%def name="link()">
    <%cpu:each_task>
        <% top, height = c.piece("top", "height", task, part_rows, p.length) %>\
        ${c.declare(top, height)}
        <%loops:over name="row" start="${top}" end="${top + height}" args="row">
            heads[${row}] = -1;
        </%loops:over>\
    % if u.how == "none":
        for (${c.index} position = 0; position < ${p.positions.size}; ++position) {
    % else:
        // Backwards, so that each chain runs forwards.
        for (${c.index} position = ${p.positions.size - 1}; position >= 0; --position) {
    % endif
            <% index = c.walk("position", p.positions).offset("indices") %>\
            ${c.declare(index)}
            const ${c.index} row = ${common.row_at(index)};
            if (row < 0) {
                *bad_index = 1;
            } else ${"" if tasks == 1 else f"if (row >= {c(top)} && row < {c(top + height)}) "}{
            % if u.how != "none":
                links[position] = heads[row];
            % endif
                heads[row] = position;
            }
        }
    </%cpu:each_task>
</%def>

## Puts in `staged` the outputs of `size` columns from `left`, from the chain that starts at `head`.
<%def name="combine_chain(old, start_of, left, size)">\
<% apart = p.inner.stride("updates") %>\
    if (head < 0) {
        <%loops:over name="n" end="${size}" args="n">
            staged[${n}] = ${old(left + n) or 0};
        </%loops:over>\
    } else {
    % if u.how == "none":
        <% update = start_of("head") %>\
        ${c.declare(update)}
        <%loops:over name="n" end="${size}" args="n">
            staged[${n}] = updates[${update + (left + n) * apart}];
        </%loops:over>\
    % else:
        <% update = start_of("position") %>\
        ${u.accumulator} totals[${capped(size, piece)}];
        <%loops:over name="n" end="${size}" args="n">
            totals[${n}] = ${c.identity(u.how, u.accumulator, u.dtype)};
        </%loops:over>\
        % if u.counts:
        ${c.index} hits = 0;
        % endif
        for (${c.index} position = head; position >= 0; position = links[position]${", ++hits" if u.counts else ""}) {
            ${c.declare(update)}
            <%loops:over name="n" end="${size}" args="n">
                ${scatter.step(f"totals[{c(n)}]", u.accumulator, update + (left + n) * apart)}\
            </%loops:over>\
        }
        <%loops:over name="n" end="${size}" args="n">
            staged[${n}] = ${common.result(old(left + n), f"totals[{c(n)}]", "hits")};
        </%loops:over>\
    % endif
    }
</%def>

<%def name="slices()">
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, ("length", p.length), ("chunks", chunks))
    left, width = c.piece("left", "width", at["chunks"], chunk, p.inner.size)
    base, row = scatter.bases(at, (*p.axis_stride, "updates"), left), at["length"]
    old = lambda n: u.has_data and f"data[{c(scatter.in_row(base, 'data', row, n))}]"
    start_of = lambda position: base["updates"] + c.walk(position, p.positions).offset("updates")
    fetches = p.inner.stride("updates") == 1 and p.length != 1 and start_of("soon") != base["updates"]
    upcoming = ("soon", "after_soon")[: fetches + (fetches and u.how != "none")]
%>\
        ${c.declare(row, width, *base.values())}
        const ${c.index} head = heads[${row}];
    % if u.has_data:
        if (head < 0 && data == out) {
            ${"return" if tasks == 1 else "continue"};
        }
    % endif
    % for name in upcoming:
        const ${c.index} ${name} = ${f"heads[{c(minimum(row + 2, p.length - 1))}]" if loop.first else "soon < 0 ? -1 : links[soon]"};
    % endfor
        // In short pieces, so that reading, writing and fetching a later chain all overlap.
        <%loops:pieces name="done" size="size" end="${width}" step="${piece}" args="done, size">
        % for name in upcoming:
            if (${name} >= 0) {
                <% start = start_of(name) %>\
                ${c.declare(start)}
                ${c.call("cpu:fetch", c.at(u.updates_name, start + done), size * u.dtype.size)};
            }
        % endfor
            ${u.dtype} staged[${capped(size, piece)}];
            ${combine_chain(old, start_of, done, size)}\
        % if p.inner.stride("out") == 1:
            ${cpu.write(u.dtype, c.at("out", scatter.in_row(base, "out", row, done)), "staged", size)}\
        % else:
            <%loops:over name="n" end="${size}" args="n">
                out[${scatter.in_row(base, "out", row, done + n)}] = staged[${n}];
            </%loops:over>\
        % endif
        </%loops:pieces>\
    </%cpu:each_task>
</%def>
