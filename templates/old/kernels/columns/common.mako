<%namespace name="sums" file="/kernels/sums.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>

<%def name="fold_point()">
    ${k.p.wide} sum = 0;
    <%windows:split nest="${k.hits}" args="each_hit">
        <%sums:over summation="${k.p.summation(each_hit, k.p.overlaps)}" t="${k.p.wide}" running="${['sum']}" args="*_">
            sum += ${c.load(k.p.columns, k.source, k.p.wide)};
        </%sums:over>
    </%windows:split>
    ${c.store(k.p.image, k.point, "sum", k.p.wide)}
</%def>
