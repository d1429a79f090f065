## Helper functions for any op, dialect and schedule. `c.call("common:NAME", ...)` emits one.
<%! from opsmith.dtypes import DTYPES, UINT32 %>

<%def name="divide()">
// n / divisor for 0 <= n < 2^31, from constants that the host derives from the divisor.
${d.function} int ${name}(const int n, const int magic, const int shift)
{
    return (${d.multiply_high}((${UINT32})n, (${UINT32})magic) + n) >> shift;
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
${d.function} ${v.type(of)} ${name}(const ${v.type(of)} a, const ${v.type(of)} b)
{
    const ${v.type(of)} winner = a ${">" if how == "max" else "<"} b ? a : b;
    return a != a ? a : winner;
}
</%def>

<%def name="from_bfloat16()">\
${d.function} float ${name}(const ${DTYPES["b2"]} bits)
{
    return ${d.from_bits["float32"].format(f"({c(UINT32)})bits << 16")};
}
</%def>

<%def name="to_bfloat16()">\
// Rounds to nearest, ties to even.
${d.function} ${DTYPES["b2"]} ${name}(const float value)
{
    const ${UINT32} bits = ${d.to_bits["float32"].format("value")};
    return value != value ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}
</%def>

<%def name="atomic()">
<%
    bits = DTYPES[f"uint{8 * of.size}"]
    swap = d.atomics["swap", bits.name]
    qualifier = d.global_ if space == "global" else d.local
    old = d.from_bits[of.name].format("seen") if of.is_float else c.convert("seen", bits, of)
    new = c.combine(how, of, old, "value")
    new = d.to_bits[of.name].format(new) if of.is_float else c.convert(new, of, bits)
    if of.size == 8:
        c.require("int64_atomics")
%>
// Compares bits, not values: a NaN never equals itself.
${d.function} void ${name}(${qualifier}${of} *cell, const ${of} value)
{
    ${qualifier}${bits} *word = (${qualifier}${bits} *)cell;
    ${bits} seen = ${d.atomic_load.format("word", swap=swap, type=c(bits))};
    for (;;) {
        const ${bits} wanted = ${new};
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
<% pack = c.helper("dialect:pack", of=of, lanes=lanes) %>
// One wide load where the address allows it.
${d.function} ${pack} ${name}(${d.global_}const ${of} *from)
{
    if ((size_t)from % ${min(lanes * of.size, 16)} == 0) {
        return *(${d.global_}const ${pack} *)from;
    }
    ${pack} values;
    #pragma unroll
    for (int n = 0; n < ${lanes}; ++n) {
        values.at[n] = from[n];
    }
    return values;
}
</%def>

<%def name="store_pack()">
<% pack = c.helper("dialect:pack", of=of, lanes=lanes) %>
// One wide store where the address allows it.
${d.function} void ${name}(${d.global_}${of} *to, const ${pack} values)
{
    if ((size_t)to % ${min(lanes * of.size, 16)} == 0) {
        *(${d.global_}${pack} *)to = values;
        return;
    }
    #pragma unroll
    for (int n = 0; n < ${lanes}; ++n) {
        to[n] = values.at[n];
    }
}
</%def>

<%def name="load_up_to()">
<% pack = c.helper("dialect:pack", of=of, lanes=lanes) %>
// A pack of which only the first `count` elements may exist.
${d.function} ${pack} ${name}(${d.global_}const ${of} *from, const ${DTYPES["int64"]} count)
{
    if (count >= ${lanes}) {
        return ${c.call("common:load_pack", "from", of=of, lanes=lanes)};
    }
    ${pack} values;
    #pragma unroll
    for (int n = 0; n < ${lanes}; ++n) {
        values.at[n] = n < count ? from[n] : 0;
    }
    return values;
}
</%def>
