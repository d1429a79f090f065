## What the schedules of a convolution share.
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="sums" file="/kernels/sums.mako"/>
<%namespace name="post_ops" file="/kernels/post_ops.mako"/>
<%namespace name="shared" file="/kernels/common.mako"/>

## The input at a Read, or zero in the padding.
<%def name="input(read)">${shared.load_if(read.is_inside, k.x, read.offset, k.p.wide)}</%def>

## Puts the sum for `output`, with the bias and the post-ops, at `offset` in `array`.
<%def name="finish_into(array, offset, total, output, channel)">
% if k.bias:
    ${total} += ${c.load(k.bias, channel, k.wide)};
% endif
    ${post_ops.store(array, offset, total, k.wide, k.p.post_ops, output, channel)}
</%def>

<%def name="finish(total, output, channel)">${finish_into(k.out, output, total, output, channel)}</%def>

<%def name="one_window()">
    ${k.wide} sums[${k.block}] = {0};
    <%sums:over summation="${k.summation}" t="${k.wide}" running="${['sums']}" shape="${[k.block]}" args="*_">
        const ${k.wide} value = ${input(k.read)};
        <%loops:unrolled name="m" count="${k.block}" args="m">
            sums[${m}] += value * ${c.load(k.weights, k.weight_at(m), k.wide)};
        </%loops:unrolled>
    </%sums:over>
    <%loops:unrolled name="m" count="${k.block}" args="m">
        <%loops:when test="${k.has_filter(m)}">
            ${finish(c.var("sums")[m], k.output(m), k.channel(k.first_filter + m))}
        </%loops:when>
    </%loops:unrolled>
</%def>
