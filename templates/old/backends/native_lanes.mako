## What the native backend spells its own way on vectors, whose type is `t`.
<%namespace name="vectors" file="/kernels/vectors.mako"/>

## _opsmith_kernels.hpp defines them.
<%def name="builtins()"></%def>

<%def name="load_strided()">
<%vectors:load_strided>
    if (stride == 2) {
        return load_every_other<${t.lanes}>(from);
    }
</%vectors:load_strided>
</%def>

<%def name="unzip()">
// Member `n` of each of ${t.lanes} packed groups of ${ways}. With `n` constant, this is only shuffles.
${d.function} ${t} ${name}(const ${t.dtype} *from, const int n)
{
% for way in range(ways - 1):
    if (n == ${way}) {
        return load_members<${t.lanes}, ${ways}, ${way}>(from);
    }
% endfor
    return load_members<${t.lanes}, ${ways}, ${ways - 1}>(from);
}
</%def>

<%def name="zip_half()">
${d.function} ${t} ${name}(const ${Type(t.dtype, t.lanes // 2)} even, const ${Type(t.dtype, t.lanes // 2)} odd)
{
    return interleave(even, odd);
}
</%def>

<%def name="from_float16()">
${d.function} ${t} ${name}(const ushort${t.lanes} bits)
{
    return widen_float16<${t.lanes}>(bits);
}
</%def>

<%def name="to_float16()">
${d.function} ushort${t.lanes} ${name}(const ${t} values)
{
    return narrow_float16<${t.lanes}>(values);
}
</%def>

<%def name="from_bfloat16()">${vectors.from_bfloat16()}</%def>

<%def name="to_bfloat16()">${vectors.to_bfloat16()}</%def>
