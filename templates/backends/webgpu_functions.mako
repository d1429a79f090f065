## WGSL's own bodies for functions of kernels/builtins.mako.

<%def name="from_float16()">
    return unpack2x16float(bits).x;
</%def>

<%def name="to_float16()">
    // By its bits, since pack2x16float may round either way, and need not overflow to infinity.
    let sign = (bitcast<u32>(value) >> 16) & 0x8000u;
    let rest = bitcast<u32>(value) & 0x7fffffffu;
    if rest >= 0x47800000u {
        return sign | select(0x7c00u, 0x7e00u, rest > 0x7f800000u);
    }
    if rest < 0x38800000u {  // subnormal: adding one half rounds at the right bit
        return sign | (bitcast<u32>(bitcast<f32>(rest) + 0.5) - 0x3f000000u);
    }
    return sign | ((rest - 0x38000000u + 0xfffu + ((rest >> 13) & 1u)) >> 13);
</%def>

<%def name="extreme()">
    return select(b, a, is_nan(a) || (a ${">" if fold.is_maximum else "<"} b && !is_nan(b)));
</%def>

<%def name="rounded_product()">
    return pinned(a * b);
</%def>

<%def name="quick_exp()">
    return exp(x);
</%def>

<%def name="quick_log()">
    return log(x);
</%def>
