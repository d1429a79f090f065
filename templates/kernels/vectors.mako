## Helper functions on the `cpu` schedule's vectors, whose type is `t`.

<%def name="load_strided()">
${d.function} ${t} ${name}(__${space} const ${t.dtype} *from, const size_t stride)
{
    return ${c.vector(t, (c.var("from")[c.var("stride") * lane] for lane in range(t.lanes)))};
}
</%def>

<%def name="load_even()">
${d.function} ${t} ${name}(const ${t.dtype} *from)
{
    return (${t})(vload${t.lanes}(0, from).even, vload${t.lanes}(1, from).even);
}
</%def>

<%def name="load_within()">
<% places = t.of(offsets.unsigned) %>
// The vector at `offset`, with 0 in lanes whose place, counted from `first`, is outside `extent`.
${d.function} ${t} ${name}(__global const ${of} *from, const ${offsets} offset, const ${offsets} count, const ${offsets} first, const ${offsets} extent)
{
    ${t.of(of)} loaded;
    if (offset >= 0 && offset <= count - ${t.lanes}) {
        loaded = vload${t.lanes}(0, from + offset);
    } else {
        ${of} lanes[${t.lanes}];
        for (int n = 0; n < ${t.lanes}; ++n) {
            lanes[n] = offset + n >= 0 && offset + n < count ? from[offset + n] : 0;
        }
        loaded = vload${t.lanes}(0, lanes);
    }
    const ${places} place = as_${places}(${c.ramp(t.of(offsets), first)});
    return ${c.mask(f"place < ({c(offsets.unsigned)})extent", places, t.dtype)} ? ${c.convert("loaded", t.of(of), t.dtype)} : ${c.constant(t, 0)};
}
</%def>

<%def name="unzip()">
// Member `n` of each of ${t.lanes} packed groups of ${ways}. With `n` constant, this is only shuffles.
${d.function} ${t} ${name}(__global const ${t.dtype} *from, const int n)
{
% for way in range(ways):
    const ${t} part${way} = vload${t.lanes}(${way}, from);
% endfor
% for way in range(ways - 1):
    if (n == ${way}) {
        return ${members(way)};
    }
% endfor
    return ${members(ways - 1)};
}
</%def>

<%def name="members(way)">${c.vector(t, (f"part{at // t.lanes}.s{at % t.lanes:x}" for at in range(way, ways * t.lanes, ways)))}</%def>

<%def name="zip_half()">
// The lanes of two half vectors, in turns.
${d.function} ${t} ${name}(const ${Type(t.dtype, t.lanes // 2)} even, const ${Type(t.dtype, t.lanes // 2)} odd)
{
    return (${t})(even, odd).s${"".join(f"{lane:x}{lane + t.lanes // 2:x}" for lane in range(t.lanes // 2))};
}
</%def>

<%def name="store()">
// One unaligned store: for elements this narrow, PoCL's vstore writes a lane at a time.
${d.function} void ${name}(__${space} ${t.dtype} *to, const ${t} values)
{
    typedef struct __attribute__((packed)) {
        ${t} values;
    } unaligned;
    ((__${space} unaligned *)to)->values = values;
}
</%def>

<%def name="fold_lanes()">
${d.function} ${fold.dtype} ${name}(const ${Type(fold.dtype, lanes)} all${lanes})
{
% for count in (8, 4, 2):
    % if count < lanes:
    const ${Type(fold.dtype, count)} all${count} = ${c.merged(fold, f"all{count * 2}.lo", f"all{count * 2}.hi", count)};
    % endif
% endfor
    return ${c.merged(fold, "all2.lo", "all2.hi")};
}
</%def>

<%def name="pow_by_halves()">
<% half_pow = c.math("pow", Type(t.dtype, t.lanes // 2)) %>
// On AVX-512, PoCL 3.1's pow of eight doubles spoils other lanes when one is zero or not finite.
${d.function} ${t} ${name}(const ${t} x, const ${t} power)
{
    return (${t})(${half_pow}(x.lo, power.lo), ${half_pow}(x.hi, power.hi));
}
</%def>

<%def name="from_float16()">
${d.function} ${t} ${name}(const ushort${t.lanes} bits)
{
    return vload_half${t.lanes}(0, (const half *)&bits);
}
</%def>

<%def name="to_float16()">
${d.function} ushort${t.lanes} ${name}(const ${t} values)
{
    ushort${t.lanes} bits;
    vstore_half${t.lanes}(values, 0, (half *)&bits);
    return bits;
}
</%def>

<%def name="from_bfloat16()">
${d.function} ${t} ${name}(const ushort${t.lanes} bits)
{
    return as_${t}(convert_uint${t.lanes}(bits) << 16);
}
</%def>

<%def name="to_bfloat16()">
// Rounds to nearest, ties to even.
${d.function} ushort${t.lanes} ${name}(const ${t} values)
{
    const uint${t.lanes} bits = as_uint${t.lanes}(values);
    const uint${t.lanes} rounded = (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
    return convert_ushort${t.lanes}(values != values ? (uint${t.lanes})(0x7fc0u) : rounded);
}
</%def>
