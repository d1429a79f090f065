## Helper functions for any op, dialect and schedule. `c.call("common:NAME", ...)` emits one.

## An element, or `otherwise` where the test fails.
<%def name="load_if(test, array, offset, t, otherwise)" filter="trim">
% if always(test):
    ${c.load(array, offset, t)}
% else:
    ${test} ? ${c.load(array, offset, t)} : ${otherwise}
% endif
</%def>

<%def name="divide()">
// n / divisor for 0 <= n < 2^31, from constants that the host derives from the divisor.
${d.function} int ${name}(const int n, const int magic, const int shift)
{
    return (${d.multiply_high}((${uint32})n, (${uint32})magic) + n) >> shift;
}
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

<%def name="extreme()">
// Unlike f${how}, this keeps a NaN.
${d.function} ${t} ${name}(const ${t} a, const ${t} b)
{
    const ${t} winner = a ${">" if how == "max" else "<"} b ? a : b;
    return a != a ? a : winner;
}
</%def>

<%def name="from_bfloat16()">
${d.function} float ${name}(const ${uint16} bits)
{
    return ${d.from_bits["float32"].format(f"({c(uint32)})bits << 16")};
}
</%def>

<%def name="to_bfloat16()">
// Rounds to nearest, ties to even.
${d.function} ${uint16} ${name}(const float value)
{
    const ${uint32} bits = ${d.to_bits["float32"].format("value")};
    return value != value ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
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
// One wide load where the address allows it.
${d.function} ${pack} ${name}(${d.global_}const ${pack.dtype} *from)
{
    if ((size_t)from % ${min(pack.bytes, 16)} == 0) {
        return *(${d.global_}const ${pack} *)from;
    }
    ${pack} values;
    #pragma unroll
    for (int n = 0; n < ${pack.size}; ++n) {
        values.at[n] = from[n];
    }
    return values;
}
</%def>

<%def name="store_pack()">
// One wide store where the address allows it.
${d.function} void ${name}(${d.global_}${pack.dtype} *to, const ${pack} values)
{
    if ((size_t)to % ${min(pack.bytes, 16)} == 0) {
        *(${d.global_}${pack} *)to = values;
        return;
    }
    #pragma unroll
    for (int n = 0; n < ${pack.size}; ++n) {
        to[n] = values.at[n];
    }
}
</%def>

<%def name="load_up_to()">
// A pack of which only the first `count` elements may exist.
${d.function} ${pack} ${name}(${d.global_}const ${pack.dtype} *from, const ${int64} count)
{
    if (count >= ${pack.size}) {
        return ${c.call("common:load_pack", "from", pack=pack)};
    }
    ${pack} values;
    #pragma unroll
    for (int n = 0; n < ${pack.size}; ++n) {
        values.at[n] = n < count ? from[n] : 0;
    }
    return values;
}
</%def>
