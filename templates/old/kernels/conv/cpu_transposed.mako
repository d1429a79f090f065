<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="tiling" file="cpu_tile.mako"/>

## Gathers the weights of `count` slices from `first`, for the filters from `done`.
<%def name="copy_weights(first, count, done)">
    <%loops:over name="slice" end="${count}" args="slice">
        <%loops:over name="ty" end="${k.down_hits.count}" args="ty">
            <%loops:over name="tx" end="${k.p.forward.axes[2].taps}" args="tx">
                <%loops:unrolled name="m" count="${k.block}" args="m">
                    copied[${k.copied_at(ty, tx, slice)}][${m}] = ${c.load(k.weights, k.slice_weight(first + slice, k.filters.start + done + m, k.block, k.down_hits.tap_at(ty), tx), k.wide)};
                </%loops:unrolled>
            </%loops:over>
        </%loops:over>
    </%loops:over>
</%def>

## Adds `count` slices into one phase of the filters from `done` and the vectors from `j`.
<%def name="multiply(first, count, done, phase)">
<% hits = k.hits("x", phase) %>
    <%tiling:in_registers summation="${k.summation(count, phase)}" first="${first}" done="${done}" phase="${phase}" args="ty, tx, slice">
        const ${index} offset = ${k.shift(ty, hits, tx) + slice * k.tile.slice_size};
        ${tiling.load_windows()}
        <%loops:unrolled name="m" count="${k.block}" args="m">
            const ${k.wide} weight = copied[${k.copied_at(ty, hits.tap_at(tx), slice)}][${m}];
            ${tiling.add_products(m)}
        </%loops:unrolled>
    </%tiling:in_registers>
</%def>

## Interleaves the phases of one row, whose first is at `start` in `sums`, into `totals`.
<%def name="interleave(start)">
    <%loops:when test="${equal(k.stride, 2)}">
        for (${index} n = 0; n < ${k.columns.size}; n += ${k.lanes}) {
            const ${k.vector} even = ${c.load(k.sums, start + n, k.vector)};
            const ${k.vector} odd = ${c.load(k.sums, start + n + k.sum_room, k.vector)};
            ${c.store(k.totals, n * 2, c.call("lanes:zip_half", c.half("even", "lo"), c.half("odd", "lo"), t=k.vector), k.vector)}
            ${c.store(k.totals, n * 2 + k.lanes, c.call("lanes:zip_half", c.half("even", "hi"), c.half("odd", "hi"), t=k.vector), k.vector)}
        }
    </%loops:when>
    <%loops:otherwise test="${equal(k.stride, 2)}">
        for (${index} n = 0; n < ${k.row_vectors * k.lanes}; ++n) {
            <%loops:over name="phase" end="${k.stride}" args="phase">
                totals[${n * k.stride + phase}] = sums[${start + phase * k.sum_room + n}];
            </%loops:over>
        }
    </%loops:otherwise>
</%def>

<%def name="phases()">
    // Each phase of the stride is a convolution with some of the taps, over one copy of a tile.
    ${k.wide} tile[${k.tile_room}] __attribute__((aligned(64)));  // the slices of a step
    ${k.wide} sums[${k.all_sums}] __attribute__((aligned(64)));  // filters x phases x windows
    ${tiling.settled_sums(k.all_sums)}
    ${k.wide} totals[${k.row_room}] __attribute__((aligned(64)));  // of one row of outputs
    ${k.wide} copied[${k.weight_room}][${k.block}];  // weights, for each tap and slice
% if k.p.dtype.is_half:
    ${k.p.dtype} results[${k.row_room}];
% endif
    ${tiling.origins()}

    <%cpu:each_task>
        <%loops:pieces name="first" size="count" end="${k.own_slices}" step="${k.step}" args="first, count">
            ${tiling.copy_slices(first, k.kept(count))}

            <%loops:pieces name="done" size="taken" end="${k.filters.size}" step="${k.block}" args="done, taken">
                ${copy_weights(first, k.kept(count), done)}
                for (${index} j = 0; j < ${k.used}; j += ${k.vectors}) {
                    <%loops:over name="phase" end="${k.stride}" unroll="${1}" args="phase">
                        ${multiply(first, k.kept(count), done, phase)}
                    </%loops:over>
                }
                <%loops:when test="${equal(first + count, k.own_slices)}">
                    <%loops:over name="m" end="${taken}" args="m">
                        <%loops:over name="row" end="${k.rows.size}" args="row">
                            <%loops:when test="${k.has_row(row)}">
                                <% number = k.filters.start + done + m %>
                                ${interleave(let("row_sums", k.sums_of(done, m) + row * k.tile.row_vectors * k.lanes))}
                                ${tiling.write_run(number, k.row_output(number, row), k.run.size)}
                            </%loops:when>
                        </%loops:over>
                    </%loops:over>
                </%loops:when>
            </%loops:pieces>
        </%loops:pieces>
    </%cpu:each_task>
</%def>
