<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="fold_points()">
    // Sums the taps that hit each point.
    <%cpu:each_task>
        ${common.fold_point()}
    </%cpu:each_task>
</%def>

<%def name="fold_rows()">
    // Sums the taps that hit a row of the image, in vectors of points that share a phase.
    <%cpu:staged_tasks>
        <%cpu:stage_run start="${k.target}" size="${k.run.size}" slack="${k.axis.stride * k.lanes}">
            <%windows:by_phase all_exist="${False}" args="sum, term, checks">
            % if k.ahead != 0:
                ${c.prefetch(f"columns + {c(k.source(term))} + {c(k.ahead)}")}
            % endif
            % if checks:
                ${sum} += ${c.helper("vectors:load_within", of=k.p.dtype, t=k.vector, offsets=index)}(columns, ${k.source(term)}, ${k.column_count}, ${term.window}, ${k.axis.windows});
            % else:
                ${sum} += ${c.load(k.p.columns, k.source(term), k.vector)};
            % endif
            </%windows:by_phase>
        </%cpu:stage_run>
    </%cpu:staged_tasks>
</%def>

<%def name="unfold()">
    // Copies one tap of every window, a row at a time.
    <%cpu:staged_tasks>
        <%loops:nest loops="${k.rows}">
            <%loops:pieces name="left" size="size" end="${k.axis.windows}" step="${k.stage // 2}" args="left, size">
                <% begin, end = k.inside(left, size) %>
                <%cpu:stage_run start="${k.target(left)}" size="${size}" slack="${k.lanes}">
                % if begin != 0:
                    ${c.helper("columns/cpu:zero", t=k.vector_of(k.p.dtype))}(&staged[filled], ${begin});
                % endif
                    <%loops:when test="${end == size or begin < end}">
                        ${c.helper("columns/cpu:take", t=k.vector_of(k.p.dtype), unroll=k.unroll)}(&staged[${filled + begin}], ${c.at(k.p.image, k.source(left + begin))}, ${end - begin}, ${k.axis.stride});
                    </%loops:when>
                % if end != size:
                    ${c.helper("columns/cpu:zero", t=k.vector_of(k.p.dtype))}(&staged[${filled + end}], ${size - end});
                % endif
                </%cpu:stage_run>
            </%loops:pieces>
        </%loops:nest>
    </%cpu:staged_tasks>
</%def>

<%def name="zero()">
// Writes whole vectors: what it overruns is written later.
${d.function} void ${name}(${t.dtype} *to, const size_t count)
{
    for (size_t n = 0; n < count; n += ${t.lanes}) {
        ${c.store(private("to", t.dtype), n, c.constant(t, 0), t)}
    }
}
</%def>

<%def name="take()">
${d.function} void ${name}(${t.dtype} *to, ${d.global_}const ${t.dtype} *from, const size_t count, const size_t stride)
{
    if (count < ${t.lanes}) {
        for (size_t n = 0; n < count; ++n) {
            to[n] = from[n * stride];
        }
        return;
    }
    ${c.unroll(unroll) if unroll > 1 else ""}
    for (size_t done = 0; done < count; done += ${t.lanes}) {
        const size_t n = min(done, count - ${t.lanes});  // the last vector overlaps the one before
        const ${t} values = stride == 1 ? vload${t.lanes}(0, &from[n]) : ${c.helper("lanes:load_strided", space="global", t=t)}(&from[n * stride], stride);
        ${c.store(private("to", t.dtype), n, "values", t)}
    }
}
</%def>
