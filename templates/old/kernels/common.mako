## Helper functions for any op, dialect and schedule. `c.call("common:NAME", ...)` emits one.

## An element as a `t`. Where the test fails it is what `fold` ignores, or else zero. A half is
## widened after the choice: inside it, the load would need a branch, and be in flight alone.
<%def name="load_if(test, array, offset, t, fold=None)" filter="trim">
% if always(test):
    ${c.load(array, offset, t)}
% elif array.dtype.is_half:
    <% otherwise = c.convert(c.start(fold), fold.dtype, array.dtype) if fold and fold.how != "add" else 0 %>
    ${c.convert(f"{c(test)} ? {c(array[offset])} : {otherwise}", array.dtype, t)}
% else:
    ${test} ? ${c.load(array, offset, t)} : ${c.start(fold) if fold else 0}
% endif
</%def>

<%def name="divide()">
% if c.width == 32:
// n / divisor for 0 <= n < 2^31. The host derives `magic` from the divisor.
${d.function} int ${name}(const int n, const int divisor, const int magic)
{
    return (${d.multiply_high}((${uint32})n, (${uint32})magic) + n) >> (32 - ${d.leading_zeros}(divisor - 1));
}
% else:
// `magic` serves only 32 bits.
${d.function} ${of} ${name}(const ${of} n, const ${of} divisor, const ${of} magic)
{
    return n / divisor;
}
% endif
</%def>

<%def name="infinity()">
${d.function} ${of} ${name}(void)
{
    return ${d.from_bits[of.name].format("0x7f800000u" if of.size == 4 else "0x7ff0000000000000" + d.long_suffix)};
}
</%def>

<%def name="not_a_number()">
${d.function} ${of} ${name}(void)
{
    return ${d.from_bits[of.name].format("0x7fc00000u" if of.size == 4 else "0x7ff8000000000000" + d.long_suffix)};
}
</%def>

<%def name="rounded_product()">
// Never fused into a sum, so that it has one value wherever it is used.
${d.function} ${t} ${name}(const ${t} a, const ${t} b)
{
    ${caller.body()}
}
</%def>

<%def name="extreme(guarded=False)">
// Unlike f${how}, this keeps a NaN.
${d.function} ${t} ${name}(const ${t} a, const ${t} b)
{
    ${caller.body()}
    const ${t} winner = a ${">" if how == "max" else "<"} b ? a : b;
    return a != a ? a : winner;
${'#endif' if guarded else ''}
}
</%def>

<%def name="from_bfloat16()">
${d.function} float ${name}(const ${uint16} bits)
{
    return ${d.from_bits["float32"].format(f"({c(uint32)})bits << 16")};
}
</%def>

<%def name="to_bfloat16(guarded=False)">
// Rounds to nearest, ties to even.
${d.function} ${uint16} ${name}(const float value)
{
    ${caller.body()}
    const ${uint32} bits = ${d.to_bits["float32"].format("value")};
    return value != value ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
${'#endif' if guarded else ''}
}
</%def>

<%def name="atomic()">
<%
    of, bits = fold.dtype, fold.dtype.unsigned
    swap, qualifier = d.atomics["swap", bits.name], d.global_ if space == "global" else d.local
%>
// Compares bits, not values: a NaN never equals itself.${c.require("int64_atomics") if of.size == 8 else ""}
${d.function} void ${name}(${qualifier}${of} *cell, const ${of} value)
{
    ${qualifier}${bits} *word = (${qualifier}${bits} *)cell;
    ${bits} seen = ${d.atomic_load.format("word", swap=swap, type=c(bits))};
    for (;;) {
    % if of.is_float:
        const ${of} old = ${d.from_bits[of.name].format("seen")};
        const ${bits} wanted = ${d.to_bits[of.name].format(c.merged(fold, "old", "value"))};
    % else:
        const ${of} old = seen;
        const ${bits} wanted = ${c.merged(fold, "old", "value")};
    % endif
        if (wanted == seen) {
            return;
        }
        const ${bits} found = ${swap}(word, seen, wanted);
        if (found == seen) {
            return;
        }
        seen = found;
    }
}
</%def>

<%def name="load_pack()">
${d.function} ${pack} ${name}(${d.global_}const ${pack.dtype} *from)
{
    return *(${d.global_}const ${pack} *)from;
}
</%def>

<%def name="split_words()">
// Bytes that are loaded as such take several instructions each, and a branch if the load is masked.
${d.function} ${pack} ${name}(const ${pack.in_words} words)
{
    ${pack} bytes;
    #pragma unroll
    for (int m = 0; m < ${pack.size}; ++m) {
        bytes.at[m] = words.at[m / 4] >> m % 4 * 8;
    }
    return bytes;
}
</%def>

<%def name="zero_pack()">
${d.function} ${pack} ${name}(void)
{
    const ${pack} zeros = {{0}};
    return zeros;
}
</%def>

<%def name="store_pack()">
${d.function} void ${name}(${d.global_}${pack.dtype} *to, const ${pack} values)
{
    *(${d.global_}${pack} *)to = values;
}
</%def>

<%def name="atomic_extreme()">
<% qualifier, other = d.global_ if space == "global" else d.local, "min" if how == "max" else "max" %>
// A float's bits order it as an int if it is positive, and in reverse as an unsigned if not. One
// NaN is beyond all others either way: it stands in for any, and replaces one that was overwritten.
${d.function} void ${name}(${qualifier}float *cell, const float value)
{
    const ${uint32} sticky_nan = ${"0x7fffffffu" if how == "max" else "0xffffffffu"};
    const ${uint32} bits = value != value ? sticky_nan : ${d.to_bits["float32"].format("value")};
    const ${uint32} old = (int)bits >= 0 ? (${uint32})${d.atomics[how, "int32"]}((${qualifier}int *)cell, (int)bits) : ${d.atomics[other, "uint32"]}((${qualifier}${uint32} *)cell, bits);
    if ((old & 0x7fffffffu) > 0x7f800000u && old != sticky_nan) {
    % if how == "max":
        ${d.atomics["max", "int32"]}((${qualifier}int *)cell, (int)sticky_nan);
    % else:
        ${d.atomics["max", "uint32"]}((${qualifier}${uint32} *)cell, sticky_nan);
    % endif
    }
}
</%def>

<%def name="share_of()">
// 1 / count, for a count of at most ${most}.
${d.function} ${of} ${name}(const int count)
{
    ${of} share = 1;
    #pragma unroll
    for (int n = 2; n <= ${most}; ++n) {
        share = count == n ? ${c.constant(of, 1)} / n : share;
    }
    return share;
}
</%def>
