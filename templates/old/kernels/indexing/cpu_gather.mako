<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>

## Gathers into `target`. `element` depends on `row`, which the index at `offset` names.
<%def name="pick(target, offset, element)">
    const ${index} row = ${common.row_at(offset)};
    if (row >= 0) {
        ${target} = ${element};
    } else {
        ${target} = 0;
        *bad_index = 1;
    }
</%def>

<%def name="pick_in_row(target, position)">
    ${pick(target, k.offset("indices", position), k.data[k.offset("data", row)])}
</%def>

<%def name="rows()">
    // Gathers along each row while the next row is fetched.
    <%cpu:each_task>
        <%loops:when test="${k.fetches_elements}">
            <%loops:over name="n" end="${k.run.size}" args="n">
                const ${index} row = ${common.row_at(k.later_index(n))};
                ${c.prefetch(c.at(k.data, k.p.in_row("data", k.later, maximum(row, 0))))}
            </%loops:over>
        </%loops:when>
    % if k.is_blocked:
        <%loops:pieces name="done" size="run" end="${k.run.size}" step="${k.block}" args="done, run">
            <%loops:when test="${k.fetches_row}">
                ${c.helper("cpu:fetch")}((${d.global_}const char *)${c.at(k.data, k.next_row)} + ${done * k.pace}, ${run * k.pace});
            </%loops:when>
        % if never(k.streaming):
            <%loops:over name="n" end="${run}" unroll="${k.unroll}" args="n">
                ${pick_in_row(k.out[k.offset("out", k.run.start + done + n)], k.run.start + done + n)}
            </%loops:over>
        % else:
            ${k.bits} staged[${k.block}];
            <%loops:over name="n" end="${run}" unroll="${k.unroll}" args="n">
                ${pick_in_row(k.staged[n], k.run.start + done + n)}
            </%loops:over>
            ${cpu.write(k.offset("out", k.run.start + done), k.staged, 0, run)}
        % endif
        </%loops:pieces>
    % else:
        <%loops:over name="n" end="${k.run.size}" unroll="${k.unroll}" args="n">
            ${pick_in_row(k.out[k.offset("out", k.run.start + n)], k.run.start + n)}
        </%loops:over>
    % endif
    </%cpu:each_task>
</%def>

<%def name="short_rows()">
    // Gathers along each row.
    <%cpu:each_task>
        for (${index} n = 0; n < ${k.p.positions.size}; ++n) {
            ${pick_in_row(k.out[k.offset("out", n)], n)}
        }
    </%cpu:each_task>
</%def>

<%def name="slices()">
<% size = k.p.inner.size %>
    // Copies one slice for each index, fetching the slices that come next.
    <%cpu:each_task>
    % if k.fetches:
        const ${index} next_row = ${common.row_at(k.soon.offset("indices"))};
        ${d.global_}const ${k.bits} *soon = ${c.at(k.data, k.p.in_row("data", k.soon, maximum(c.var("next_row"), 0)))};
    % endif
        const ${index} row = ${common.row_at(k.at.offset("indices"))};
        if (row < 0) {
            *bad_index = 1;
            for (${index} n = 0; n < ${size}; ++n) {
                out[${k.offset("out", 0, n)}] = 0;
            }
        } else {
        % if k.fetches:
            <%loops:when test="${k.streaming}">
                ${c.helper("cpu:stream_and_fetch", of=k.bits)}(${c.at(k.out, k.offset("out", 0))}, ${c.at(k.data, k.offset("data", row))}, ${size}, soon);
            </%loops:when>
            <%loops:otherwise test="${k.streaming}">
                ${c.helper("cpu:fetch")}(soon, ${minimum(size, 2048 // k.bits.size) * k.bits.size});
                ${c.helper("cpu:copy", space="global", of=k.bits)}(${c.at(k.out, k.offset("out", 0))}, ${c.at(k.data, k.offset("data", row))}, ${size});
            </%loops:otherwise>
        % elif k.is_run:
            ${cpu.write(k.offset("out", 0), k.data, k.offset("data", row), size)}
        % else:
            ${c.unroll(k.unroll)}
            for (${index} n = 0; n < ${size}; ++n) {
                out[${k.offset("out", 0, n)}] = data[${k.offset("data", row, n)}];
            }
        % endif
        }
    </%cpu:each_task>
</%def>

<%def name="columns()">
    // Gathers each column straight from the data.
    <%cpu:each_task>
        ${c.unroll(k.unroll)}
        for (${index} n = 0; n < ${k.p.inner.size}; ++n) {
            ${pick(k.out[k.offset("out", 0, n)], k.offset("indices", 0, n), k.data[k.offset("data", row, n)])}
        }
    </%cpu:each_task>
</%def>

<%def name="tiles()">
    // Packs some columns of every row into a tile that stays in cache, and gathers from that.
    ${k.bits} packed[${k.capacity}];  // every row of the tile's columns
    <%cpu:each_task>
        for (${index} row = 0; row < ${k.p.length}; ++row) {
            <%loops:when test="${k.is_dense('data') and row + k.lead < k.p.length}">
                ${cpu.fetch_run(k.data, k.offset("data", row + k.lead), k.tile.size)}
            </%loops:when>
            for (${index} n = 0; n < ${k.tile.size}; ++n) {
                packed[${row * k.columns + n}] = data[${k.offset("data", row, n)}];
            }
        }
        for (${index} position = ${k.run.start}; position < ${k.run.end}; ++position) {
            <%loops:when test="${k.is_dense('indices') and position + k.lead < k.run.end}">
                ${cpu.fetch_run(k.p.indices, k.offset("indices", position + k.lead), k.tile.size)}
            </%loops:when>
            ${k.bits} staged[${k.block}];
            ${c.unroll(k.unroll)}
            for (${index} n = 0; n < ${k.tile.size}; ++n) {
                ${pick("staged[n]", k.offset("indices", position, n), c.var("packed")[row * k.columns + n])}
            }
            ${cpu.write(k.offset("out", position), k.staged, 0, k.tile.size)}
        }
    </%cpu:each_task>
</%def>
