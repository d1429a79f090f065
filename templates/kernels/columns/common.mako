<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>

<%def name="fold_point()">
    ${k.p.wide} sum = 0;
    <%windows:split nest="${k.hits}" args="each_hit">
        <%loops:nest loops="${each_hit}">
            sum += ${c.load(k.p.columns, k.source, k.p.wide)};
        </%loops:nest>
    </%windows:split>
    ${c.store(k.p.image, k.point, "sum", k.p.wide)}
</%def>
