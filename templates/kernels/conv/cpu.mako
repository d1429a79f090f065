<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="tiling" file="cpu_tile.mako"/>
<%!
    from opsmith.ops.windows.ranges import row_major
    from opsmith.plan.expr import all_of, ceil_div, equal, is_multiple, minimum, same
%>

<%def name="points()">
    <%cpu:each_task>
        ${common.one_window(task, 1, p.filters)}\
    </%cpu:each_task>
</%def>

<%def name="first_sum(channel)"><%
    v = c.lanes(tile.lanes)
    return v.load("bias", channel, p.dtype, p.wide, 0) if p.keys.bias else v.constant(p.wide, 0)
%></%def>

<%def name="columns()">
<% v, one, y, x, wide = c.lanes(tile.lanes), c.lanes(1), p.lines, p.g.axes[2], p.wide %>
    ${wide} tile[${room["tile"]}] __attribute__((aligned(64)));
    ${wide} totals[${room["sums"]}] __attribute__((aligned(64)));
    ${f"{c(p.dtype)} results[{room['sums']}];" if p.dtype.is_half else c.nothing}
    <%cpu:each_task>
        <% here = tiling.locate(height=height) %>\
        ${tiling.copy_slices(here, 0, p.slices)}\
        // The lines that follow these are fetched a few at a time, while the sums are made.
        ${c.index} fetched = ${(here.plane_group * p.g.axes[0].size + minimum(here.window_z * p.g.axes[0].stride, p.g.axes[0].size - 1)) * y.size * x.size + minimum((here.top + here.rows) * y.stride, y.size) * x.size};
        <%loops:over name="filter" end="${p.filters}" args="number">
            <% channel = c.let("channel", here.group * p.filters + number) %>\
            ${c.declare(channel)}
            <%loops:pieces name="row" end="${here.rows}" step="${height}" args="row, _">
                <%loops:over name="j" end="${tile.row_vectors}" args="j">
                    for (int n = 0; n < ${ceil_div(height * y.stride, 2)}; ++n) {
                        fetched = ${minimum(c.var("fetched") + 64 // p.dtype.size, x_count - 1)};
                        ${c.prefetch("&x[fetched]")}
                    }
                    ${v.type(wide)} column[${height}];
                    <%loops:unrolled name="k" count="${height}" args="k">
                        column[${k}] = ${first_sum(channel)};
                    </%loops:unrolled>\
                    <%loops:over name="slice" end="${p.slices}" args="slice">
                        <%loops:over name="tx" end="${x.taps}" args="tx" unroll="${1}">
                            <% origin = c.let("origin", slice * tile.slice_size + row * y.stride * tile.line_size + j * tile.lanes + tile.shift_of(tx)) %>\
                            ${c.declare(origin)}
                            <%loops:unrolled name="line" count="${y.span_of(height)}" args="line">
                                const ${v.type(wide)} value = ${v.load("tile", origin + line * tile.line_size, wide, wide)};
                                <%loops:unrolled name="k" count="${height}" args="k">
<%
    down = c.let("down", line - k * y.stride)
    weight = one.load("weights", channel * p.filter_size + row_major([slice, down // y.dilation, tx], [0, y.taps, x.taps]), p.dtype, wide)
%>\
                                    ${c.declare(down)}
                                    if (${all_of(down >= 0, down < y.extent, equal(down % y.dilation, 0))}) {
                                        column[${k}] += ${weight} * value;
                                    }
                                </%loops:unrolled>\
                            </%loops:unrolled>\
                        </%loops:over>\
                    </%loops:over>\
                    <%loops:unrolled name="k" count="${height}" args="k">
                        ${v.store("totals", ((row + k) * tile.row_vectors + j) * tile.lanes, f"column[{c(k)}]", wide, wide)}
                    </%loops:unrolled>\
                </%loops:over>\
            </%loops:pieces>\
            ${tiling.write_sums(here, number)}\
        </%loops:over>\
    </%cpu:each_task>
</%def>

## Adds `count` slices into a block of sums, from vector `j` of the tile's `used`.
<%def name="multiply(j, used, count, is_first, kept, channel_of, weight_of)">\
<%
    v, y, x, wide = c.lanes(tile.lanes), p.lines, p.g.axes[2], p.wide
    place = lambda m, k: (kept + m) * room["sums"] + (j + k) * tile.lanes
%>\
    const ${wide} *windows_at[${vectors}];
    ${v.type(wide)} block[${block}][${vectors}];
    <%loops:unrolled name="k" count="${vectors}" args="k">
        <% vector = j + k if is_multiple(used, vectors) else minimum(j + k, used - 1) %>\
        windows_at[${k}] = &tile[${vector * tile.lanes if tile.rows == 1 else f"origins[{c(vector)}]"}];
        <%loops:unrolled name="m" count="${block}" args="m">
            <% start = first_sum(channel_of(m)) %>\
            block[${m}][${k}] = ${start if is_first is True else f"{c(is_first)} ? {start} : {v.load('sums', place(m, k), wide, wide)}"};
        </%loops:unrolled>\
    </%loops:unrolled>\
    <%loops:over name="slice" end="${count}" args="slice" unroll="${1}">
        <%loops:over name="ty" end="${y.taps}" args="ty" unroll="${1}">
            <%loops:over name="tx" end="${x.taps}" args="tx" unroll="${x.taps if unrolled else 1}">
<%
    shift = c.var(f"shifts[{c(tx)}]") if room["shifts"] else tile.shift_of(tx)
    offset = c.let("offset", slice * tile.slice_size + ty * y.dilation * tile.line_size + shift)
    tap = c.let("tap", slice * p.slice_taps + ty * x.taps + tx)
%>\
                ${c.declare(offset, tap)}
                <%loops:unrolled name="m" count="${block}" args="m">
                    const ${wide} weight = ${weight_of(m, tap)};
                    <%loops:unrolled name="k" count="${vectors}" args="k">
                        block[${m}][${k}] += weight * ${v.load(f"windows_at[{c(k)}]", offset, wide, wide)};
                    </%loops:unrolled>\
                </%loops:unrolled>\
            </%loops:over>\
        </%loops:over>\
    </%loops:over>\
    <%loops:unrolled name="m" count="${block}" args="m">
        <%loops:unrolled name="k" count="${vectors}" args="k">
            ${v.store("sums", place(m, k), f"block[{c(m)}][{c(k)}]", wide, wide)}
        </%loops:unrolled>\
    </%loops:unrolled>\
</%def>

<%def name="blocks()">
<% one, x, wide, n = c.lanes(1), p.g.axes[2], p.wide, c.var("n") %>
    ${wide} tile[${room["tile"]}] __attribute__((aligned(64)));
    ${wide} sums[${room["filters"] * room["sums"]}] __attribute__((aligned(64)));
% if p.dtype.is_half:
    ${wide} converted[${block}][${room["weights"]}];
    ${p.dtype} results[${room["sums"]}];
% endif
% if tile.rows != 1:
    ${c.index} origins[${room["sums"] // tile.lanes}];  // of each vector of windows, in a slice
    for (${c.index} n = 0; n < ${tile.vectors}; ++n) {
        origins[n] = ${n // tile.row_vectors * p.lines.stride * tile.line_size + n % tile.row_vectors * tile.lanes};
    }
% endif
% if room["shifts"]:
    ${c.index} shifts[${room["shifts"]}];  // of each tap, in a line that is split by phase
    for (${c.index} n = 0; n < ${x.taps}; ++n) {
        shifts[n] = ${tile.shift_of(n)};
    }
% endif

    <%cpu:each_task>
<%
    here = tiling.locate(chunks)
    first_filter, filter_count = c.piece("first_filter", "filter_count", here.chunk, chunk, p.filters)
    used = c.let("used", here.rows * here.row_vectors)
%>\
        ${c.declare(used, first_filter, filter_count)}
        <%loops:pieces name="first" size="count" end="${p.slices}" step="${step}" args="first, count">
            ${tiling.copy_slices(here, first, count, fetches=p.inputs != 1)}\

            <%loops:pieces name="done" size="taken" end="${filter_count}" step="${block}" args="done, taken">
<%
    channel_of = lambda m: here.group * p.filters + common.existing(first_filter + done + m, block)
    weight_of = lambda m, tap: f"{'converted' if p.dtype.is_half else 'filter_at'}[{c(m)}][{c(tap)}]"
    kept = 0 if same(step, p.slices) else done
%>\
                __global const ${p.dtype} *filter_at[${block}];
                <%loops:unrolled name="m" count="${block}" args="m">
                    filter_at[${m}] = ${c.at("weights", channel_of(m) * p.filter_size + first * p.slice_taps)};
                % if p.dtype.is_half:
                    for (${c.index} n = 0; n < ${count * p.slice_taps}; ++n) {
                        converted[${m}][n] = ${one.load(f"filter_at[{c(m)}]", n, p.dtype, wide)};
                    }
                % endif
                </%loops:unrolled>\
                for (${c.index} j = 0; j < ${used}; j += ${vectors}) {
                    ${multiply(c.var("j"), used, count, equal(first, 0), kept, channel_of, weight_of)}\
                }
                <%call expr="loops.when(equal(first + count, p.slices))">
                    <%loops:over name="m" end="${taken}" args="m">
                        ${wide} *totals = ${c.at("sums", (kept + m) * room["sums"])};
                        ${tiling.write_sums(here, first_filter + done + m)}\
                    </%loops:over>\
                </%call>\
            </%loops:pieces>\
        </%loops:pieces>\
    </%cpu:each_task>
</%def>
