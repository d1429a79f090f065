## An Lp pool's sum may overflow or vanish where its norm would not. Such a window is read again.
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>

## The result of the window whose sum is `running`. It follows a `mend`.
<%def name="result(t, running, window_size)" buffered="True">${"norm" if k.p.mends else state.finish(t, running, window_size)}</%def>

<%def name="is_lost(t, total)" buffered="True">${c.call("pool/norms:is_out_of_range", total, of=k.combiner, t=t)}</%def>

## Declares `norm`, of `output` and of those that follow it in other lanes.
<%def name="mend(t, running, output)">
% if k.p.mends:
    ${t} norm = ${state.finish(t, running)};
    if (${is_lost(t, running)}) {
    % if t.lanes == 1:
        ${from_peak("norm", output)}
    % else:
        ${t.dtype} totals[${t.lanes}], norms[${t.lanes}];
        vstore${t.lanes}(${running}, 0, totals);
        vstore${t.lanes}(norm, 0, norms);
        for (${index} lane = 0; lane < ${t.lanes}; ++lane) {
            if (${is_lost(t.scalar, "totals[lane]")}) {
                ${from_peak("norms[lane]", output + c.var("lane"))}
            }
        }
        norm = vload${t.lanes}(0, norms);
    % endif
    }
% endif
</%def>

<%def name="from_peak(target, output)">
<% each_point, offset = k.window_at(output); t = k.wide %>
<% size = f"{c.math('fabs', t)}({c.load(k.source, offset, t)})" %>
    ${t} peak = 0, shares = 0, shares_carry = 0;
    <%loops:nest loops="${each_point}">
        peak = ${size} > peak ? ${size} : peak;
    </%loops:nest>
    <%loops:nest loops="${each_point}">
        const ${t} share = ${c.call("combining/terms:share_to_the_power", size, "peak", c.constant(t, k.p.power), t=t)};
        ${state.take(k.fold, t, "shares", "share", "shares_carry")}
    </%loops:nest>
    ${target} = peak * ${state.finish(t, "shares")};
</%def>

<%def name="is_out_of_range()">
${d.function} bool ${name}(const ${t} total)
{
    return ${c.any(f"total > {c.constant(t, 2.0**-of.limits.tiny)} || (total < {c.constant(t, 2.0**of.limits.low)} && total > 0)", t)};
}
</%def>
