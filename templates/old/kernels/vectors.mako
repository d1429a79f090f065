## Helper functions on the `cpu` schedule's vectors, whose type is `t`.

<%def name="load_strided()">
${d.function} ${t} ${name}(${d.qualifier(space)}const ${t.dtype} *from, const size_t stride)
{
    ${caller.body()}
    return ${c.vector(t, (c.var("from")[c.var("stride") * lane] for lane in range(t.lanes)))};
}
</%def>

<%def name="load_even()">
${d.function} ${t} ${name}(const ${t.dtype} *from)
{
    return ${c.alternate(t, f"vload{t.lanes}(0, from)", f"vload{t.lanes}(1, from)", "even")};
}
</%def>

<%def name="load_within()">
<% places = t.of(offsets.unsigned) %>
// The vector at `offset`, with 0 in lanes whose place, counted from `first`, is outside `extent`.
${d.function} ${t} ${name}(${d.global_}const ${of} *from, const ${offsets} offset, const ${offsets} count, const ${offsets} first, const ${offsets} extent)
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

<%def name="store()">
// One unaligned store: for elements this narrow, PoCL's vstore writes a lane at a time.
${d.function} void ${name}(${d.qualifier(space)}${t.dtype} *to, const ${t} values)
{
    typedef struct __attribute__((packed)) {
        ${t} values;
    } unaligned;
    ((${d.qualifier(space)}unaligned *)to)->values = values;
}
</%def>

<%def name="fold_lanes()">
${d.function} ${fold.dtype} ${name}(const ${Type(fold.dtype, lanes)} all${lanes})
{
% for count in (8, 4, 2):
    % if count < lanes:
    const ${Type(fold.dtype, count)} all${count} = ${c.merged(fold, c.half(f"all{count * 2}", "lo"), c.half(f"all{count * 2}", "hi"), count)};
    % endif
% endfor
    return ${c.merged(fold, c.half("all2", "lo"), c.half("all2", "hi"))};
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
    return convert_ushort${t.lanes}(values != values ? ${c.splat(t.of(uint32), "0x7fc0u")} : rounded);
}
</%def>
