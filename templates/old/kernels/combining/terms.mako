## What an input `x`, of type `t`, adds to a fold. `at` is its position among its output's inputs.

<%def name="itself(t, x, at)">${x}</%def>
<%def name="from_origin(t, x, at)">${f"({c(x)} * shrink - origin * shrink) * grow" if k.combiner.rescales else f"{c(x)} - origin"}</%def>
<%def name="square(t, x, at)">${c.call("combining/terms:squared", f"{c(x)} * scale", t=t) if k.combiner.rescales else f"{c(x)} * {c(x)}"}</%def>
<%def name="squared_from_mean(t, x, at)">${c.call("combining/terms:squared", f"{capture(from_origin, t, x, at)} - mean", t=t)}</%def>
<%def name="power_of_share(t, x, at)">${c.call("combining/terms:share_to_the_power", f"{c.math('fabs', t)}({c(x)})", f"{c.constant(t, 0)} + peak" if t.lanes > 1 else "peak", c.constant(t, k.combiner.power), t=t)}</%def>
<%def name="power_or_trace(t, x, at)">${c.call("combining/terms:traced_power", x, of=k.combiner, t=t)}</%def>
<%def name="below_peak(t, x, at)">${c.call("combining/terms:decay", f"{c(x)} - peak", t=t)}</%def>
<%def name="to_the_power(t, x, at)">${c.math("pow", t)}(${c.math("fabs", t)}(${x}), ${c.constant(t, k.combiner.power)})</%def>

<%def name="magnitude(t, x, at)" filter="trim">
% if t.dtype.is_float:
    ${c.math("fabs", t)}(${x})
% elif k.combiner.dtype.kind == "int":
    ${x} >> ${8 * t.dtype.size - 1} != 0 ? -${x} : ${x}
% else:
    ${x}
% endif
</%def>

<%def name="position_if_best(t, x, at)" filter="trim">
<% wins = f"{c(x)} == best || {c(x)} != {c(x)}" if t.dtype.is_float else f"{c(x)} == best" %>
    ${c.mask(wins, t, index)} ? ${at} : ${c.start(k.combiner.answer, t.lanes)}
</%def>

<%def name="squared()">
${d.function} ${t} ${name}(const ${t} x)
{
    return x * x;
}
</%def>

<%def name="share_to_the_power()">
// The peak's own share is 1, even if it is 0 or infinite.
${d.function} ${t} ${name}(const ${t} size, const ${t} peak, const ${t} power)
{
    return ${c.math("pow", t)}(size == peak ? ${c.constant(t, 1)} : size / peak, power);
}
</%def>

<%def name="traced_power()">
// An input whose power vanishes leaves a trace, so that only zeros sum to 0.
${d.function} ${t} ${name}(const ${t} x)
{
    const ${t} size = ${c.math("fabs", t)}(x), tiny = ${c.constant(t, 2.0**of.limits.tiny)};
    return ${"size * size" if of.power == 2 else f"{c.math('pow', t)}(size, {c.constant(t, of.power)})"} + (size < tiny ? size : tiny);
}
</%def>

<%def name="decay()">
<% floor = c.constant(t, -87 if t.dtype.size == 4 else -700) %>
// exp(x) for x < 1. NaN gives almost 0: it comes of infinite inputs, which the peak already holds.
${d.function} ${t} ${name}(${t} x)
{
    x = x > ${floor} ? x : ${floor};
% if c.on_cpu and t.dtype.size == 4:
    const ${t} shifted = x * 1.44269504f + 12582912.0f;  // its low bits are the power of two
    const ${t} power = shifted - 12582912.0f;
    const ${t} r = x - power * 0.693359375f + power * 2.12194440e-4f;
    const ${t} high = ((r * 1.38368e-3f + 8.37482e-3f) * r + 4.166823e-2f) * r + 0.1666642f;
    const ${t} mantissa = ((high * r + 0.49999992f) * r + 1.0f) * r + 1.0f;
    return as_${t}(as_${t.of(uint32)}(mantissa) + (as_${t.of(uint32)}(shifted) << 23));
% else:
    return ${c.math("exp", t)}(x);
% endif
}
</%def>
