## Float sums that keep their accuracy at any length. The loops add into a running sum, of which all
## that fits is moved into `settled` after each block of terms.
## `running` lists the running sums' names. Each has the type `t`, or is an array of that `shape`.
<%namespace name="loops" file="loops.mako"/>

## Runs its body, which adds to the running sums, with the counters of a Summation's loops.
<%def name="over(summation, t, running, shape=())">
% if summation.is_long:
    ${start(t, running, shape)}
    <%self:nest ranges="${summation.outer}">
        <%self:nest ranges="${summation.inner}">${caller.body(*summation.counters)}</%self:nest>
        ${end_block(t, running, shape)}
    </%self:nest>
    ${finish(running, shape)}
% else:
    <%self:nest ranges="${summation.inner}">${caller.body(*summation.counters)}</%self:nest>
% endif
</%def>

## Runs its body inside a sequence of `Range`s.
<%def name="nest(ranges)">
% for each in ranges:
    % if each.unroll:
    ${c.unroll(None if each.unroll == each.end else each.unroll)}
    % endif
    for (${index} ${each.name} = ${each.start}; ${each.name} < ${each.end}; ${f"++{each.name}" if each.step == 1 else f"{each.name} += {c(each.step)}"}) {
% endfor
        ${caller.body()}
% for each in ranges:
    }
% endfor
</%def>

<%def name="start(t, running, shape)">
<%self:each_pair running="${running}" shape="${()}" args="_, settled">
    ${t} ${settled}${"".join(f"[{size}]" for size in shape) or f" = {c.constant(t, 0)}"};
</%self:each_pair>
% if shape:
    <%self:each_pair running="${running}" shape="${shape}" args="_, settled">
        ${settled} = ${c.constant(t, 0)};
    </%self:each_pair>
% endif
</%def>

<%def name="end_block(t, running, shape)">
    <%self:each_pair running="${running}" shape="${shape}" args="sum, settled">
        ${c.helper("sums:settle", t=t)}(&${settled}, &${sum});
    </%self:each_pair>
</%def>

## Leaves the whole in the running sums.
<%def name="finish(running, shape)">
    <%self:each_pair running="${running}" shape="${shape}" args="sum, settled">
        ${sum} += ${settled};
    </%self:each_pair>
</%def>

## Runs its body with each running sum and its settled part.
<%def name="each_pair(running, shape)">
    <%loops:unrolled name="n" count="${shape[0] if len(shape) > 1 else 1}" args="n">
        <%loops:unrolled name="m" count="${shape[-1] if shape else 1}" args="m">
            <% place = "".join(f"[{c(x)}]" for x in (n, m)[2 - len(shape):]) %>
        % for name in running:
            ${caller.body(name + place, f"settled{loop.index if len(running) > 1 else ''}{place}")}
        % endfor
        </%loops:unrolled>
    </%loops:unrolled>
</%def>

<%def name="settle()">
// Moves a running sum into a total, and leaves it only what the total is too coarse for. The next
// terms are then added to something small, so a long sum does not drift.
${d.function} void ${name}(${t} *total, ${t} *running)
{
    const ${t} sum = *total + *running;
    *running = sum - sum == 0 ? *running - (sum - *total) : ${c.constant(t, 0)};  // none once it is infinite
    *total = sum;
}
</%def>
