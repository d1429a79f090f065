<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="sums" file="/kernels/sums.mako"/>
<%namespace name="shared" file="/kernels/common.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="points()">
    // Sums one window for ${k.block} filter${"s" if k.block > 1 else ""}.
    <%gpu:elements>
        ${common.one_window()}
    </%gpu:elements>
</%def>

<%def name="depthwise()">
    // Sums a column of ${k.rows} windows, reading each point that they share once.
    <%gpu:elements>
        ${k.wide} sums[${k.rows}] = {0};
        <%sums:over summation="${k.summation}" t="${k.wide}" running="${['sums']}" shape="${[k.rows]}" args="tz, tx">
            ${k.wide} column[${k.lines}];
            <%loops:unrolled name="line" count="${k.lines}" args="line">
                column[${line}] = ${common.input(k.read(tz, line, tx))};
            </%loops:unrolled>
            <%loops:unrolled name="ty" count="${k.down.taps}" args="ty">
                const ${k.wide} weight = ${c.load(k.weights, k.weight_at(tz, ty, tx), k.wide)};
                <%loops:unrolled name="n" count="${k.rows}" args="n">
                    sums[${n}] += weight * column[${n * k.down.stride + ty * k.down.dilation}];
                </%loops:unrolled>
            </%loops:unrolled>
        </%sums:over>
        <%loops:unrolled name="n" count="${k.rows}" args="n">
            <%loops:when test="${k.has_row(n)}">
                ${common.finish(c.var("sums")[n], k.output(n), k.own_channel)}
            </%loops:when>
        </%loops:unrolled>
    </%gpu:elements>
</%def>

<%def name="join_team()">
    ${d.shared} ${k.pack} staged_weights[${k.weight_room // k.pack.size}];  // for each team and tap of a step
    const ${index} thread = ${d.local_id};
% if k.groups != 1:
    const ${index} task = ${d.group_id};
% endif
    ${k.wide} sums[${k.work}][${k.pack.size}] = {{0}};
    ${sums.start(k.wide, ["sums"], k.sums_shape) if k.p.has_long_sums else ""}
</%def>

## Runs its body with the counters of the step from `first`. A block of terms may be several steps.
<%def name="sum_step(summation, first)">
    <%sums:nest ranges="${summation.outer}">
        <%sums:nest ranges="${summation.inner}">${caller.body(*summation.counters)}</%sums:nest>
        <%loops:when test="${k.ends_block(first)}">
            ${sums.end_block(k.wide, ["sums"], k.sums_shape)}
        </%loops:when>
    </%sums:nest>
</%def>

## Puts its body, an expression, in `target`, for each `i` below `count`.
## A batch of values is read before any is stored, so that their loads overlap.
<%def name="stage(count, target)">
    #pragma unroll 1
    for (${index} batch = thread; batch < ${count}; batch += ${k.group * k.batch_of(count)}) {
        ${k.wide} values[${k.batch_of(count)}];
        #pragma unroll
        for (int n = 0; n < ${k.batch_of(count)}; ++n) {
            const ${index} i = ${minimum(c.var("batch") + n * k.group, count - 1)};
            values[n] = ${caller.body()};
        }
        #pragma unroll
        for (int n = 0; n < ${k.batch_of(count)}; ++n) {
            const ${index} i = batch + n * ${k.group};
            if (i < ${count}) {
                ${target} = values[n];
            }
        }
    }
</%def>

## Stages the weights of `count` slices from `first`.
<%def name="stage_weights(first, count)">
<% exists = same(count, k.step) or k.staged["staged_taps"] < count * k.p.slice_taps %>
<% target = f"staged_weights[{c(k.staged.before('places'))}].at[{c(k.staged['places'])}]" %>
    <%self:stage count="${k.teams.count * k.step_taps * k.pack.size}" target="${target}">${shared.load_if(exists, k.weights, k.weight_at(first), k.p.wide)}</%self:stage>
</%def>

## Adds one tap into the sums. Each window's input is `offset` past its origin in `array`.
<%def name="multiply(tap, array, offset)">
    const ${k.pack} pack = staged_weights[${k.own["own_teams"] * k.step_taps + tap}];
    <%loops:unrolled name="n" count="${k.work}" args="n">
        const ${k.wide} value = ${c.load(array, c.var("origins")[n] + offset, k.wide)};
        <%loops:unrolled name="m" count="${k.pack.size}" args="m">
            sums[${n}][${m}] += value * pack.at[${m}];
        </%loops:unrolled>
    </%loops:unrolled>
</%def>

## Writes the sums of the thread's window `n`, which is at `place` in its plane.
<%def name="write_window(n, sample, place)">
    <%loops:unrolled name="m" count="${k.pack.size}" args="m">
        <%loops:when test="${k.has_filter(m)}">
            ${common.finish(c.var("sums")[n, m], k.output(sample, m, place), k.channel(k.own_filter(m)))}
        </%loops:when>
    </%loops:unrolled>
</%def>

<%def name="pointwise()">
    // A matrix product: weights go through ${d.shared_memory}, and inputs straight to registers.
    ${join_team()}
    ${index} origins[${k.work}];
    <%loops:unrolled name="n" count="${k.work}" args="n">
        origins[${n}] = ${k.origin(n)};
    </%loops:unrolled>

    <%loops:pieces name="first" size="staged" end="${k.p.inputs}" step="${k.step}" args="first, staged">
        ${stage_weights(first, staged)}
        ${d.barrier};
        <%self:sum_step summation="${k.summation(staged)}" first="${first}" args="channel">
            ${multiply(channel, k.x, (first + channel) * k.p.g.points)}
        </%self:sum_step>
    % if first != 0:
        ${d.barrier};
    % endif
    </%loops:pieces>
    ${sums.finish(["sums"], k.sums_shape) if k.p.has_long_sums else ""}

    <%loops:unrolled name="n" count="${k.work}" args="n">
        if (${k.window(n) < k.count}) {
            ${write_window(n, k.place(n)["samples"], k.place(n)["places"])}
        }
    </%loops:unrolled>
</%def>

<%def name="tiles()">
    // Stages a tile of the input and its weights in ${d.shared_memory}, a few channels at a time.
    ${d.shared} ${k.wide} tile[${k.tile_room}];  // the slices of a step, with their padding
    ${join_team()}
    int origins[${k.work}];  // of each window, in a slice
    <%loops:unrolled name="n" count="${k.work}" args="n">
        origins[${n}] = ${k.origin(n)};
    </%loops:unrolled>

    <%loops:pieces name="first" size="count" end="${k.own_slices}" step="${k.step}" args="first, count">
        <% count = k.kept(count) %>
        <%self:stage count="${count * k.tile.size}" target="${c.var('tile')[k.staged_at]}">${common.input(k.read(first))}</%self:stage>
        ${stage_weights(first, count)}
        ${d.barrier};
        <%self:sum_step summation="${k.summation(count)}" first="${first}" args="slice, ty, tx">
            ${multiply(slice * k.p.slice_taps + ty * k.line_taps + tx, private("tile", k.p.wide), k.offset(slice, ty, tx))}
        </%self:sum_step>
    % if first != 0:
        ${d.barrier};
    % endif
    </%loops:pieces>
    ${sums.finish(["sums"], k.sums_shape) if k.p.has_long_sums else ""}

    <%loops:unrolled name="n" count="${k.work}" args="n">
        <%loops:when test="${k.has_window(n)}">
            ${write_window(n, k.at["samples"], k.place(n))}
        </%loops:when>
    </%loops:unrolled>
</%def>
