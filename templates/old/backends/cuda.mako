## What CUDA spells its own way: signatures, helpers and host code. Each backend has the same defs.
<%namespace name="common" file="/kernels/common.mako"/>

## Left to itself, NVIDIA's assembler spills a little to fit more groups.
<%def name="qualifiers()">
extern "C" __global__ __launch_bounds__(${kernel.group_size}, ${kernel.resident_groups})
</%def>

<%def name="pointer()">
${"" if array.written else "const "}${array.dtype} *${"" if array.aliased else "__restrict__ "}${array.name}
</%def>

<%def name="file_start()"></%def>

<%def name="file_end(name, symbols)"></%def>

<%def name="prologue()"></%def>

<%def name="from_float16()">
${d.function} float ${name}(const unsigned short bits)
{
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const unsigned rest = (bits & 0x7fffu) << 13;
    const float scaled = __uint_as_float(rest) * 5.192296858534828e33f;  // by 2^112
    const unsigned magnitude = rest >= 0x0f800000u ? rest | 0x7f800000u : __float_as_uint(scaled);
    return __uint_as_float((bits & 0x8000u) << 16 | magnitude);
#endif
}
</%def>

<%def name="to_float16()">
${d.function} unsigned short ${name}(const float value)
{
#ifdef __CUDA_ARCH__
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const unsigned sign = __float_as_uint(value) >> 16 & 0x8000u;
    const unsigned rest = __float_as_uint(value) & 0x7fffffffu;
    if (rest >= 0x47800000u) {
        return sign | (rest > 0x7f800000u ? 0x7e00u : 0x7c00u);
    }
    if (rest < 0x38800000u) {  // subnormal: adding one half rounds at the right bit
        return sign | (__float_as_uint(__uint_as_float(rest) + 0.5f) - 0x3f000000u);
    }
    return sign | (rest - 0x38000000u + 0xfffu + (rest >> 13 & 1u)) >> 13;
#endif
}
</%def>

<%def name="from_bfloat16()">${common.from_bfloat16()}</%def>

<%def name="to_bfloat16()">
<%common:to_bfloat16 guarded="${True}">
#if __CUDA_ARCH__ >= 800
    unsigned short rounded;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
    return rounded;
#else
</%common:to_bfloat16>
</%def>

<%def name="extreme()">
<%common:extreme guarded="${t.dtype == float32}">
% if t.dtype == float32:
#if __CUDA_ARCH__ >= 800
    float native;
    asm("${how}.NaN.f32 %0, %1, %2;" : "=f"(native) : "f"(a), "f"(b));
    return native;
#else
% endif
</%common:extreme>
</%def>

<%def name="rounded_product()">
<%common:rounded_product>
    return ${"__fmul_rn" if t.dtype == float32 else "__dmul_rn"}(a, b);
</%common:rounded_product>
</%def>

<%def name="pack()">
struct __align__(${min(of.bytes, 16)}) ${name} {
    ${of.held.dtype} at[${of.held.size}];
};
</%def>
