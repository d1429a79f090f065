## Copying a tile of the input into private memory, and writing its sums out.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="sums" file="/kernels/sums.mako"/>
<%namespace name="post_ops" file="/kernels/post_ops.mako"/>
<%namespace name="common" file="common.mako"/>

## The vector of a line from `point`, with zeros in the padding.
<%def name="within(source, point)" buffered="True" filter="trim">
    ${c.helper("vectors:load_within", of=k.p.dtype, t=k.vector, offsets=index)}(x, ${source + point}, ${k.x_count}, ${point}, ${k.across.size})
</%def>

<%def name="each_vector(source, stride)">
    ${c.unroll() if always(k.length <= k.lanes * 8) else ""}
    for (${index} n = 0; n < ${k.length}; n += ${k.lanes}) {
    % if k.fetches_next_slice:
        ${c.prefetch(c.at(k.x, k.ahead_of(source) + n * stride))}
    % endif
        ${caller.body()}
    }
</%def>

<%def name="copy_line(target, source)">
    <%loops:when test="${equal(k.across.stride, 1)}">
        <%self:each_vector source="${source}" stride="${1}">
            ${c.store(k.copy, target + n, within(source, k.start + n), k.vector)}
        </%self:each_vector>
    </%loops:when>
    <%loops:otherwise test="${equal(k.across.stride, 1)}">
        <%loops:when test="${equal(k.across.stride, 2)}">
            <%self:each_vector source="${source}" stride="${2}">
                const ${k.vector} low = ${within(source, k.start + n * 2)};
                const ${k.vector} high = ${within(source, k.start + n * 2 + k.lanes)};
                vstore${k.lanes}(${c.alternate(k.vector, "low", "high", "even")}, 0, &tile[${target + n}]);
                <%loops:when test="${k.tile.phases > 1}">
                    vstore${k.lanes}(${c.alternate(k.vector, "low", "high", "odd")}, 0, &tile[${target + k.tile.pitch + n}]);
                </%loops:when>
            </%self:each_vector>
        </%loops:when>
        <%loops:otherwise test="${equal(k.across.stride, 2)}">
            <%loops:over name="phase" end="${k.tile.phases}" args="phase">
                for (${index} n = 0; n < ${k.length}; ++n) {
                    tile[${target + phase * k.tile.pitch + n}] = ${common.input(k.in_line(source, n, phase))};
                }
            </%loops:over>
        </%loops:otherwise>
    </%loops:otherwise>
</%def>

## Copies `count` slices from `first` into `tile`, with zeros for the padding.
<%def name="copy_slices(first, count)">
    <%loops:over name="slice" end="${count}" args="slice">
        <%loops:over name="line" end="${k.lines}" args="line">
            <% read, target = k.line(first + slice, line), let("target", slice * k.tile.slice_size + line * k.tile.line_size) %>
            <%loops:when test="${read.is_inside}">
                ${copy_line(target, read.offset)}
            </%loops:when>
            <%loops:otherwise test="${read.is_inside}">
                for (${index} n = 0; n < ${k.tile.line_size}; n += ${k.lanes}) {
                    ${c.store(k.copy, target + n, c.constant(k.vector, 0), k.vector)}
                }
            </%loops:otherwise>
        </%loops:over>
    </%loops:over>
</%def>

<%def name="finish(t, number, output)">
    ${post_ops.store(k.results, n, c.load(k.totals, n, t), t, k.p.post_ops, output + n, k.channel(number), 0)}
</%def>

## Writes `totals`, the sums of filter `number` of the group.
<%def name="write_sums(number)">
    <%loops:when test="${k.has_gaps}">
        // Closes the gaps that whole vectors left between the rows.
        for (${index} row = 1; row < ${k.rows.size}; ++row) {
            for (${index} n = 0; n < ${k.columns.size}; n += ${k.lanes}) {
                const ${k.vector} moved = ${c.load(k.totals, row * k.tile.row_vectors * k.lanes + n, k.vector)};
                ${c.store(k.totals, row * k.columns.size + n, "moved", k.vector)}
            }
        }
    </%loops:when>
    ${write_run(number, k.output(number), k.size)}
</%def>

## Writes the first `size` of `totals` from `output` on.
<%def name="write_run(number, output, size)">
% if k.ends_exactly(size):
    for (${index} n = 0; n + ${k.lanes} <= ${size}; n += ${k.lanes}) {
        ${finish(k.vector, number, output)}
    }
    for (${index} n = ${size - size % k.lanes}; n < ${size}; ++n) {
        ${finish(k.wide, number, output)}
    }
% elif k.p.post_ops or k.p.dtype.is_half:
    for (${index} n = 0; n < ${size}; n += ${k.lanes}) {
        ${finish(k.vector, number, output)}
    }
% endif
    ${cpu.write(output, k.results, 0, size)}
</%def>

## Declares where each vector of windows starts, in a slice.
<%def name="origins()">
% if k.tile.rows != 1:
    ${index} origins[${k.sum_room // k.lanes}];  // of each vector of windows, in a slice
    for (${index} n = 0; n < ${k.tile.vectors}; ++n) {
        origins[n] = ${k.origin_of(n)};
    }
% endif
</%def>

<%def name="first_sum(channel)">${c.load(k.bias, channel, k.vector, 0) if k.bias else c.constant(k.vector, 0)}</%def>

## Declares `under`: for each vector of windows, the inputs under the tap at `offset`.
<%def name="load_windows()">
    ${k.vector} under[${k.vectors}];
% for n in range(k.vectors):
<% loaded = f"vload{k.lanes}(0, &windows_at[{n}][offset])" %>
    under[${n}] = ${d.held.format(loaded) if n < k.spare_registers else loaded};
% endfor
</%def>

## Adds `weight` times `under` into the sums of filter `m`.
<%def name="add_products(m)">
    <%loops:unrolled name="n" count="${k.vectors}" args="n">
    % if k.pins_sums:
        ${d.add_held.format(total=c(c.var("block")[m, n]), term=f"weight * under[{c(n)}]")};
    % else:
        block[${m}][${n}] += weight * under[${n}];
    % endif
    </%loops:unrolled>
</%def>

## Runs its body with a Summation's counters. It adds into `block`: the sums of the filters from
## `done` and the vectors from `j`. Between steps, they are kept in `sums`, where a transposed
## convolution has a row per `phase`. A long sum starts each block of terms from zero.
<%def name="in_registers(summation, first, done, phase=0)">
<% is_first = all_of(equal(first, 0), summation.is_first_block) %>
    const ${k.wide} *windows_at[${k.vectors}];
    ${k.vector} block[${k.block}][${k.vectors}];
    <%sums:nest ranges="${summation.outer}">
        <%loops:unrolled name="n" count="${k.vectors}" args="n">
            windows_at[${n}] = &tile[${k.windows_at(j + n)}];
            <%loops:unrolled name="m" count="${k.block}" args="m">
                block[${m}][${n}] = ${start_of_block(is_first, k.filters.start + done + m, k.sum_at(done, m, j + n, phase))};
            </%loops:unrolled>
        </%loops:unrolled>
        <%sums:nest ranges="${summation.inner}">${caller.body(*summation.counters)}</%sums:nest>
        <%loops:when test="${k.adds_earlier_blocks(is_first)}">
            <%self:each_sum done="${done}" phase="${phase}" args="sum, place">
                ${sum} += ${c.load(k.sums, place, k.vector)};
            </%self:each_sum>
        </%loops:when>
        <%self:each_sum done="${done}" phase="${phase}" args="sum, place">
            ${c.store(k.sums, place, sum, k.vector)}
        </%self:each_sum>
    </%sums:nest>
    <%loops:when test="${k.settles(first)}">
        ${settle(first, done, phase)}
    </%loops:when>
</%def>

## Runs its body with each sum of `block`, and its place in `sums`.
<%def name="each_sum(done, phase)">
    <%loops:unrolled name="m" count="${k.block}" args="m">
        <%loops:unrolled name="n" count="${k.vectors}" args="n">
            ${caller.body(c.var("block")[m, n], k.sum_at(done, m, j + n, phase))}
        </%loops:unrolled>
    </%loops:unrolled>
</%def>

<%def name="start_of_block(is_first, number, place)" buffered="True" filter="trim">
% if always(is_first) or (k.p.has_long_sums and not k.bias):
    ${first_sum(k.channel(number, k.block))}
% else:
    ${is_first} ? ${first_sum(k.channel(number, k.block))} : ${c.constant(k.vector, 0) if k.p.has_long_sums else c.load(k.sums, place, k.vector)}
% endif
</%def>

<%def name="settled_sums(size)">
% if not never(k.has_many_blocks):
    ${k.wide} settled[${size}] __attribute__((aligned(64)));  // the earlier part of very long sums
% endif
</%def>

## Moves the block's sums into `settled`, and after the last step back again.
<%def name="settle(first, done, phase)">
    <%loops:over name="m" end="${k.block}" unroll="${1}" args="m">
        <%loops:over name="n" end="${k.vectors}" unroll="${1}" args="n">
            <% place = let("place", k.sum_at(done, m, j + n, phase)) %>
            ${k.vector} total = ${equal(first, 0)} ? ${c.constant(k.vector, 0)} : ${c.load(k.settled, place, k.vector)};
            ${k.vector} rest = ${c.load(k.sums, place, k.vector)};
            ${c.helper("sums:settle", t=k.vector)}(&total, &rest);
            ${c.store(k.settled, place, "total", k.vector)}
            ${c.store(k.sums, place, f"{c(k.is_last(first))} ? total : rest", k.vector)}
        </%loops:over>
    </%loops:over>
</%def>
