<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="sums" file="/kernels/sums.mako"/>
<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="shared" file="/kernels/common.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="fold_points()">
    // Sums the taps that hit each point.
    <%gpu:elements>
        ${common.fold_point()}
    </%gpu:elements>
</%def>

<%def name="fold_columns()">
    // Sums the taps that hit a column of ${k.height} points. Those with no window are masked.
    <%gpu:elements>
        ${k.p.wide} sums[${k.height}] = {0};
        <%loops:nest loops="${[*k.line_loops, k.steps[-1].loop]}">
            <%loops:unrolled name="row" count="${k.height}" args="row">
                <%loops:when test="${k.takes_line(row)}">
                    sums[${row}] += ${shared.load_if(k.exists, k.p.columns, k.p.in_columns(k.plane, k.taps(row), k.places), k.p.wide)};
                </%loops:when>
            </%loops:unrolled>
        </%loops:nest>
        <%loops:unrolled name="row" count="${k.height}" args="row">
            <%loops:when test="${k.has_row(row)}">
                ${c.store(k.p.image, k.p.in_image(k.plane, k.own(row)), c.var("sums")[row], k.p.wide)}
            </%loops:when>
        </%loops:unrolled>
    </%gpu:elements>
</%def>

<%def name="fold_phases()">
<% along, down = c.var("along"), c.var("down"); each_hit, exists, source = k.hits(along, down) %>
    // Sums points a stride apart, which read adjacent windows, and turns them to write in order.
    ${d.shared} ${k.p.wide} square[${k.side}][${k.side} + 1];  // padded against bank conflicts
    const ${index} task = ${d.group_id};
    const int thread = ${d.local_id};
    const int along = thread % ${k.side};
    ${k.p.wide} sums[${k.turns}] = {0};
    #pragma unroll
    for (int n = 0; n < ${k.turns}; ++n) {
        const int down = thread / ${k.side} + n * ${k.group // k.side};
        <%sums:over summation="${k.p.summation(each_hit, k.p.overlaps)}" t="${k.p.wide}" running="${['sums[n]']}" args="*_">
            sums[n] += ${shared.load_if(exists, k.p.columns, source, k.p.wide)};
        </%sums:over>
    }
    #pragma unroll
    for (int n = 0; n < ${k.turns}; ++n) {
        square[along][thread / ${k.side} + n * ${k.group // k.side}] = sums[n];
    }
    ${d.barrier};
    #pragma unroll
    for (int n = 0; n < ${k.turns}; ++n) {
        const int down = thread / ${k.side} + n * ${k.group // k.side};
        if (${k.has_point(down, along)}) {
            ${c.store(k.p.image, k.p.in_image(k.plane, k.point(down, along)), "square[down][along]", k.p.wide)}
        }
    }
</%def>

<%def name="unfold()">
    // Copies ${k.steps} neighbouring taps of one window, which are all read before any is written.
    <%gpu:elements>
        ${k.p.dtype} values[${k.steps}];
        <%loops:unrolled name="step" count="${k.steps}" args="step">
            values[${step}] = ${shared.load_if(all_of(k.has_tap(step), k.is_inside(step)), k.p.image, k.source(step), k.p.dtype)};
        </%loops:unrolled>
        <%loops:unrolled name="step" count="${k.steps}" args="step">
            <%loops:when test="${k.has_tap(step)}">
                columns[${k.target(step)}] = values[${step}];
            </%loops:when>
        </%loops:unrolled>
    </%gpu:elements>
</%def>
