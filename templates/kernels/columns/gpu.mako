<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="shared" file="/kernels/common.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="fold()">
    // Sums the taps that hit each point.
    <%gpu:elements>
        <%loops:when test="${k.exists}">
            ${common.fold_point()}
        </%loops:when>
    </%gpu:elements>
</%def>

<%def name="unfold()">
    // Copies up to ${k.run} neighbouring taps of one window.
    <%gpu:elements>
        <%loops:unrolled name="step" count="${k.steps}" args="step">
            <%loops:when test="${k.has_tap(step)}">
                columns[${k.target(step)}] = ${shared.load_if(k.is_inside(step), k.p.image, k.source(step), k.p.dtype, 0)};
            </%loops:when>
        </%loops:unrolled>
    </%gpu:elements>
</%def>
