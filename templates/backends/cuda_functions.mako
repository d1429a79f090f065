## CUDA's own bodies for functions of kernels/builtins.mako. Only a GPU runs the inline PTX.

<%def name="from_float16()">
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
</%def>

<%def name="to_float16()">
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
</%def>

<%def name="to_bfloat16()">
#if __CUDA_ARCH__ >= 800
    unsigned short nearest;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(nearest) : "f"(value));
    return nearest;
#else
${portable()}
#endif
</%def>

<%def name="extreme()">
% if T.dtype.size == 4:
#if __CUDA_ARCH__ >= 800
    float native;
    asm("${fold.how}.NaN.f32 %0, %1, %2;" : "=f"(native) : "f"(a), "f"(b));
    return native;
#else
${portable()}
#endif
% else:
${portable()}
% endif
</%def>

<%def name="quick_exp()">
% if T.dtype.size == 4:
#ifdef __CUDA_ARCH__
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504f));
    return power;
#else
${portable()}
#endif
% else:
${portable()}
% endif
</%def>

<%def name="quick_log()">
% if T.dtype.size == 4:
#ifdef __CUDA_ARCH__
    float bits;
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(bits) : "f"(x));
    return bits * 0.693147181f;
#else
${portable()}
#endif
% else:
${portable()}
% endif
</%def>

<%def name="rounded_product()">
#ifdef __HIP__  // whose intrinsic is a plain product
#pragma clang fp contract(off)
    return a * b;
#else
    return ${"__fmul_rn" if T.dtype.size == 4 else "__dmul_rn"}(a, b);
#endif
</%def>
