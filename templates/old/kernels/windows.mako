## Loops over windows, for col2im, pooling and convolution.
<%namespace name="loops" file="loops.mako"/>
<%namespace name="sums" file="sums.mako"/>

<%def name="first_tap()">
// The first tap that lands on a padded coordinate, or `taps` if none does. Stride and dilation share
// the factor `common`; without it they are `period`, and the number that `inverse` undoes modulo that.
${d.function} ${of} ${name}(const ${of} padded, const ${of} common, const ${of} period, ${of} inverse, const ${of} taps)
{
    if (padded % common != 0) {
        return taps;
    }
    // Multiplies by doubling, which cannot overflow.
    ${of} tap = 0;
    for (${of} term = padded / common % period; inverse > 0; inverse >>= 1) {
        tap = inverse & 1 ? (tap + term) % period : tap;
        term = term * 2 % period;
    }
    return min(tap, taps);
}
</%def>

## Runs its body with a Nest's loops, in a second copy for the interior, where their counts are baked.
<%def name="split(nest)">
    <%loops:when test="${nest.is_interior}">${caller.body(nest.interior_loops)}</%loops:when>
    <%loops:otherwise test="${nest.is_interior}">${caller.body(nest.loops)}</%loops:otherwise>
</%def>

## Fills `staged` with a ByPhase's run of points. Inside its Summation, the body adds a Term to
## `sum`. It must check the windows if it is told to, which it is not if they `all_exist`.
<%def name="by_phase(all_exist)">
<% running = [f"sum{phase}" for phase in range(k.sums or 1)] %>
    <%loops:nest loops="${[k.passes]}">
        ${c.unroll(k.unroll) if k.unroll > 1 else ""}
        for (${index} j = 0; j < ${k.steps}; j += ${k.lanes}) {
        % for name in running:
            ${k.vector} ${name} = ${c.constant(k.vector, 0)};
        % endfor
        % for branch, checks in ((loops.when, False), (loops.otherwise, True)):
            <%call expr="branch(all_exist or k.windows_exist)">
                <%sums:over summation="${k.summation}" t="${k.vector}" running="${running}" args="*_">
                % for term in k.terms:
                    ${caller.body(running[term.phase], term, checks)}
                % endfor
                </%sums:over>
            </%call>
        % endfor
        % if k.axis.stride == 1:
            ${c.store(k.staged, filled + j, "sum0", k.vector)}
        % elif k.sums:
            ${c.store(k.staged, filled + j * 2, c.call("lanes:zip_half", c.half("sum0", "lo"), c.half("sum1", "lo"), t=k.vector), k.vector)}
            ${c.store(k.staged, filled + j * 2 + k.lanes, c.call("lanes:zip_half", c.half("sum0", "hi"), c.half("sum1", "hi"), t=k.vector), k.vector)}
        % else:
            ${k.out.dtype} lanes[${k.lanes}];
            ${c.store(private("lanes", k.out.dtype), 0, "sum0", k.vector)}
            ${c.unroll()}
            for (int n = 0; n < ${k.lanes}; ++n) {
                staged[${filled + (j + n) * k.axis.stride + k.passes.counter}] = lanes[n];
            }
        % endif
        }
    </%loops:nest>
</%def>
