## What OpenCL spells its own way on the `cpu` schedule's vectors, whose type is `t`.
<%namespace name="vectors" file="/kernels/vectors.mako"/>

<%def name="builtins()">
// Clang's CPU targets can prefetch and bypass the cache; OpenCL's own prefetch() emits nothing.
// Other targets claim these built-ins too, and Clang before 13 may refuse a global address.
#if (defined(__x86_64__) || defined(__aarch64__)) && __clang_major__ >= 13
#define LIKELY(condition) __builtin_expect(condition, 1)
#define PREFETCH(address) __builtin_prefetch(address)
#define PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2)
#define STREAM(value, address) __builtin_nontemporal_store(value, address)
#else
#define LIKELY(condition) (condition)
#define PREFETCH(address) ((void)(address))
#define PREFETCH_FAR(address) ((void)(address))
#define STREAM(value, address) (*(address) = (value))
#endif
</%def>

<%def name="load_strided()"><%vectors:load_strided/></%def>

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

<%def name="fmod_by_lanes()">
// PoCL's fmod of vectors is wrong where the quotient is huge or the divisor subnormal.
${d.function} ${t} ${name}(const ${t} a, const ${t} b)
{
    return ${c.vector(t, (f"fmod(a.s{lane:x}, b.s{lane:x})" for lane in range(t.lanes)))};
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

<%def name="from_bfloat16()">${vectors.from_bfloat16()}</%def>

<%def name="to_bfloat16()">${vectors.to_bfloat16()}</%def>
