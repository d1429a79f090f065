<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="sums" file="/kernels/sums.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="tiling" file="cpu_tile.mako"/>

<%def name="points()">
    // Sums one window for one filter.
    <%cpu:each_task>
        ${common.one_window()}
    </%cpu:each_task>
</%def>

<%def name="columns()">
    // Sums columns of ${k.height} vectors, loading each line that they share once.
    ${k.wide} tile[${k.tile_room}] __attribute__((aligned(64)));  // the input, with its padding
    ${k.wide} totals[${k.sum_room}] __attribute__((aligned(64)));  // of the tile's windows
% if k.p.dtype.is_half:
    ${k.p.dtype} results[${k.sum_room}];
% endif
    <%cpu:each_task>
        ${tiling.copy_slices(0, k.p.slices)}
        // The lines that follow these are fetched a few at a time, while the sums are made.
        ${index} fetched = ${k.next_lines};
        <%loops:over name="filter" end="${k.p.filters}" args="number">
            <%loops:pieces name="row" size="_" end="${k.rows.size}" step="${k.height}" args="row, _">
                <%loops:over name="j" end="${k.tile.row_vectors}" args="j">
                    for (int n = 0; n < ${k.lines_to_fetch}; ++n) {
                        fetched = ${minimum(c.var("fetched") + 64 // k.p.dtype.size, k.x_count - 1)};
                        ${c.prefetch("&x[fetched]")}
                    }
                    ${sum_column(number, row, j)}
                </%loops:over>
            </%loops:pieces>
            ${tiling.write_sums(number)}
        </%loops:over>
    </%cpu:each_task>
</%def>

<%def name="sum_column(number, row, j)">
    ${k.vector} column[${k.height}];
    <%loops:unrolled name="m" count="${k.height}" args="m">
        column[${m}] = ${tiling.first_sum(k.channel(number))};
    </%loops:unrolled>
    <%sums:over summation="${k.summation}" t="${k.vector}" running="${['column']}" shape="${[k.height]}" args="slice, tx">
        <%loops:unrolled name="line" count="${k.down.span_of(k.height)}" args="line">
            const ${k.vector} value = ${c.load(k.copy, k.origin(slice, row, j, tx) + line * k.tile.line_size, k.vector)};
            <%loops:unrolled name="m" count="${k.height}" args="m">
                <% weight = k.weight(number, slice, line, m, tx) %>
                if (${weight.is_inside}) {
                    column[${m}] += ${c.load(k.weights, weight.offset, k.wide)} * value;
                }
            </%loops:unrolled>
        </%loops:unrolled>
    </%sums:over>
    <%loops:unrolled name="m" count="${k.height}" args="m">
        ${c.store(k.totals, ((row + m) * k.tile.row_vectors + j) * k.lanes, c.var("column")[m], k.vector)}
    </%loops:unrolled>
</%def>

## Adds `count` slices from `first` into the sums of the filters from `done` and the vectors from `j`.
<%def name="multiply(first, count, done)">
    <%tiling:in_registers summation="${k.summation(count)}" first="${first}" done="${done}" args="slice, ty, tx">
        const ${index} offset = ${k.offset(slice, ty, tx)};
        ${tiling.load_windows()}
        <%loops:unrolled name="m" count="${k.block}" args="m">
            const ${k.wide} weight = ${"converted" if k.p.dtype.is_half else "filter_at"}[${m}][${k.tap(slice, ty, tx)}];
            ${tiling.add_products(m)}
        </%loops:unrolled>
    </%tiling:in_registers>
</%def>

<%def name="blocks()">
    // Convolves a padded copy of a tile, ${k.block} x ${k.vectors} vectors of outputs at a time.
    ${k.wide} tile[${k.tile_room}] __attribute__((aligned(64)));  // the slices of a step
    ${k.wide} sums[${k.filter_room} * ${k.sum_room}] __attribute__((aligned(64)));  // filters x windows
    ${tiling.settled_sums(f"{k.filter_room} * {k.sum_room}")}
% if k.p.dtype.is_half:
    ${k.wide} converted[${k.block}][${k.weight_room}];
    ${k.p.dtype} results[${k.sum_room}];
% endif
    ${tiling.origins()}
% if k.shift_room:
    ${index} shifts[${k.shift_room}];  // of each tap, in a line that is split by phase
    for (${index} n = 0; n < ${k.across.taps}; ++n) {
        shifts[n] = ${k.tile.shift_of(n)};
    }
% endif

    <%cpu:each_task>
        <%loops:pieces name="first" size="count" end="${k.p.slices}" step="${k.step}" args="first, count">
            ${tiling.copy_slices(first, count)}

            <%loops:pieces name="done" size="taken" end="${k.filters.size}" step="${k.block}" args="done, taken">
                ${d.global_}const ${k.p.dtype} *filter_at[${k.block}];
                <%loops:unrolled name="m" count="${k.block}" args="m">
                    filter_at[${m}] = ${c.at(k.weights, k.channel(k.filters.start + done + m, k.block) * k.p.filter_size + first * k.p.slice_taps)};
                % if k.p.dtype.is_half:
                    for (${index} n = 0; n < ${count * k.p.slice_taps}; ++n) {
                        converted[${m}][n] = ${c.convert(c.var("filter_at")[m, n], k.p.dtype, k.p.wide)};
                    }
                % endif
                </%loops:unrolled>
                for (${index} j = 0; j < ${k.used}; j += ${k.vectors}) {
                    ${multiply(first, count, done)}
                }
                <%loops:when test="${equal(first + count, k.p.slices)}">
                    <%loops:over name="m" end="${taken}" args="m">
                        ${k.wide} *totals = ${c.at(k.sums, k.sums_of(done, m))};
                        ${tiling.write_sums(k.filters.start + done + m)}
                    </%loops:over>
                </%loops:when>
            </%loops:pieces>
        </%loops:pieces>
    </%cpu:each_task>
</%def>
