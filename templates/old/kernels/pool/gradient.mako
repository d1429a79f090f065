## One point of a pool's gradient. `t` is the accumulator's type, or a vector of neighbouring channels.
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>

## What a window with the gradient `value` sends to this point. A maximum's `winner` is its index;
## an Lp pool's `norm` is its result, and `own` the point's input.
<%def name="share(t, winner='winner', norm='norm', own='own')" buffered="True" filter="trim">
% if k.p.averages:
    value / (${t.dtype})${c.grouped(k.window_size)}
% elif k.p.tracks:
    ${c.mask(f"{winner} == {c(k.own_place)}", t.of(int64), t.dtype)} ? value : ${c.constant(t, 0)}
% else:
    ${c.helper("pool/gradient:lp_share", t=t)}(value, ${own}, ${norm}, ${c.constant(t, k.p.power - 1)})
% endif
</%def>

## The whole of a Gathering's output, which goes to `offset` in `array`.
<%def name="gather(t, each_window, array, offset)">
% if k.p.power:
    const ${t} own = ${c.load(k.forward("input"), k.output, t)};
% endif
    ${t} total = ${c.splat(t, 0)}${f", carry = {c.splat(t, 0)}" if k.carries else ""};
    <%loops:nest loops="${each_window}">
        const ${t} value = ${c.load(k.source, k.offset, t)};
    % if k.p.power:
        const ${t} norm = ${c.load(k.forward("pooled"), k.offset, t)};
    % elif k.p.tracks:
        const ${t.of(int64)} winner = ${c.load(k.indices, k.offset, t.of(int64))};
    % endif
        ${state.take(k.fold, t, "total", share(t), "carry" if k.carries else None)}
    </%loops:nest>
    ${c.store(array, offset, "total", t)}
</%def>

<%def name="lp_share()">
// What one window sends back to the point `x`: nothing where its norm is 0.
${d.function} ${t} ${name}(const ${t} grad, const ${t} x, const ${t} norm, const ${t} power)
{
    const ${t} sign = x > 0 ? ${c.constant(t, 1)} : x < 0 ? ${c.constant(t, -1)} : x;
    const ${t} slope = sign * ${c.math("pow", t)}(${c.math("fabs", t)}(x / norm), power);
    return norm == 0 || x == 0 ? ${c.constant(t, 0)} : grad * slope;
}
</%def>
