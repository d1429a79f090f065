// What WGSL lacks, or does not promise. A generated source holds only the functions that it calls.

// The same value, but the compiler cannot regroup the arithmetic around it.
fn pinned(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) | launch.zero);
}

// Never taken to equal a `pinned` value, since x / x would then become 1, even for 0.
fn pinned_apart(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ launch.zero);
}

fn infinity() -> f32 {
    return bitcast<f32>(0x7f800000u | launch.zero);
}

fn nan() -> f32 {
    return bitcast<f32>(0x7fc00000u | launch.zero);
}

// By its bits, since the compiler may take it that every float is finite.
fn is_nan(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;
}

fn is_finite(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) < 0x7f800000u;
}

fn are_numbers(a: f32, b: f32) -> bool {
    return !is_nan(a) & !is_nan(b);
}

fn less(a: f32, b: f32) -> bool {
    return (a < b) & are_numbers(a, b);
}

fn at_most(a: f32, b: f32) -> bool {
    return (a <= b) & are_numbers(a, b);
}

fn greater(a: f32, b: f32) -> bool {
    return (a > b) & are_numbers(a, b);
}

fn at_least(a: f32, b: f32) -> bool {
    return (a >= b) & are_numbers(a, b);
}

fn equal(a: f32, b: f32) -> bool {
    return (a == b) & are_numbers(a, b);
}

// To a rounding or two. WGSL's own may be off by 2|x| of them.
fn close_exp(x: f32) -> f32 {
    let bounded = clamp(x, -104.0, 89.0);
    let power = round(bounded * 1.442695);
    let r = pinned(bounded - power * 0.693359375) + power * 2.1219444e-4;  // ln 2, in two parts
    let series = 0.5 + r * (1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r / 5040))));
    let mantissa = 1.0 + pinned(r + r * r * series);
    let half = i32(power) >> 1;  // 2^power itself may be out of range
    let scaled = pinned(mantissa * bitcast<f32>((half + 127) << 23));
    return select(scaled * bitcast<f32>((i32(power) - half + 127) << 23), x, is_nan(x));
}

// To a rounding or two. WGSL's own loses the digits of a result near 0.
fn close_log(x: f32) -> f32 {
    if !is_finite(x) || x <= 0.0 {
        return select(select(nan(), x, greater(x, 0.0)), -infinity(), equal(x, 0.0));
    }
    let power = (bitcast<i32>(x) - 0x3f3504f3) >> 23;  // which leaves from 0.707 to 1.414
    let f = pinned(bitcast<f32>(bitcast<i32>(x) - (power << 23)) - 1.0);
    let s = f / (2.0 + f);
    let q = s * s;
    let series = q * (2.0 / 3 + q * (2.0 / 5 + q * (2.0 / 7 + q * 2.0 / 9)));
    let small = pinned(f32(power) * -2.1219444e-4 - s * (f - series));
    return f32(power) * 0.693359375 + pinned(f + small);
}

// As C's pow. WGSL's is only for a positive, finite base.
fn float_power(x: f32, y: f32) -> f32 {
    if equal(y, 0.0) || equal(x, 1.0) {
        return 1.0;
    }
    let is_whole = floor(y) == y;
    if !are_numbers(x, y) || (x < 0.0 && is_finite(x) && !is_whole) {
        return nan();
    }
    var size = pow(abs(x), y);
    if abs(x) == 1.0 {
        size = 1.0;
    } else if x == 0.0 || !is_finite(x) || !is_finite(y) {
        size = select(0.0, infinity(), (abs(x) > 1.0) == (y > 0.0));
    }
    let is_odd = is_whole && floor(y * 0.5) != y * 0.5;
    return bitcast<f32>(bitcast<u32>(size) | select(0u, bitcast<u32>(x) & 0x80000000u, is_odd));
}

// WGSL's own may overflow for a large x, and lose the digits of a small one.
fn bounded_tanh(x: f32) -> f32 {
    let square = x * x;
    let series = x * (1.0 + square * (-0.33333334 + square * (0.13333334 + square * (-0.053968254
            + square * 0.021869488))));
    let size = 1.0 - 2.0 / (exp(2.0 * min(abs(x), 10.0)) + 1.0);
    return select(series, select(size, -size, x < 0.0), greater(abs(x), 0.25));
}

// A power series near 0, and elsewhere a continued fraction for what is left of 1.
fn erf(x: f32) -> f32 {
    let size = min(abs(x), 4.0);
    let square = size * size;
    var series = 1.0;
    var fraction = size;
    for (var n = 16; n > 0; n--) {
        series = 1.0 + series * square / (f32(n) + 0.5);
        fraction = size + f32(n) * 0.5 / fraction;
    }
    let bell = exp(-square) * 0.5641896;
    let result = select(1.0 - bell / fraction, 2.0 * bell * size * series, size < 1.75);
    return select(select(result, -result, x < 0.0), x, is_nan(x) || x == 0.0);
}

// The exact remainder, by long division. WGSL's % rounds the quotient first.
fn fmod(a: f32, b: f32) -> f32 {
    let dividend = bitcast<u32>(a) & 0x7fffffffu;
    let divisor = bitcast<u32>(b) & 0x7fffffffu;
    if !is_finite(a) || is_nan(b) || divisor == 0u {
        return nan();
    }
    if dividend < divisor {
        return a;
    }
    let high = max(dividend >> 23, 1u);
    let low = max(divisor >> 23, 1u);
    let digits = divisor - ((low - 1u) << 23);
    var rest = (dividend - ((high - 1u) << 23)) % digits;
    for (var left = high - low; left > 0u; left -= min(left, 8u)) {
        rest = (rest << min(left, 8u)) % digits;
    }
    let shift = min(countLeadingZeros(rest) - 8u, low - 1u);
    let size = select(((low - 1u - shift) << 23) + (rest << shift), 0u, rest == 0u);
    return bitcast<f32>(size | (bitcast<u32>(a) & 0x80000000u));
}

// The high word of a product.
fn mul_hi(a: u32, b: u32) -> u32 {
    let middle = (a >> 16) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16);
    let other = (a & 0xffffu) * (b >> 16) + (middle & 0xffffu);
    return (a >> 16) * (b >> 16) + (middle >> 16) + (other >> 16);
}

// A 64-bit index. One that needs more than 32 bits becomes one that is out of any range.
fn signed_index(words: vec2u) -> i32 {
    let low = i32(words.x);
    return select(-2147483648, low, i32(words.y) == (low >> 31));
}

// A 64-bit index. One that needs more than 32 bits becomes one that is out of any range.
fn unsigned_index(words: vec2u) -> u32 {
    return select(0xffffffffu, words.x, words.y == 0u);
}

// A 64-bit integer is two words, the low one first.
fn to_long(x: i32) -> vec2u {
    return vec2u(u32(x), u32(x >> 31));
}

fn long_sum(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x + b.x, a.y + b.y + u32(a.x > ~b.x));
}

fn long_difference(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn long_product(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x * b.x, mul_hi(a.x, b.x) + a.x * b.y + a.y * b.x);
}

fn unsigned_long_less(a: vec2u, b: vec2u) -> bool {
    return a.y < b.y || (a.y == b.y && a.x < b.x);
}

fn signed_long_less(a: vec2u, b: vec2u) -> bool {
    return i32(a.y) < i32(b.y) || (a.y == b.y && a.x < b.x);
}

fn signed_long_min(a: vec2u, b: vec2u) -> vec2u {
    return select(b, a, signed_long_less(a, b));
}

fn signed_long_max(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, signed_long_less(a, b));
}

fn unsigned_long_min(a: vec2u, b: vec2u) -> vec2u {
    return select(b, a, unsigned_long_less(a, b));
}

fn unsigned_long_max(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, unsigned_long_less(a, b));
}

// By long division, a bit at a time.
fn unsigned_long_quotient(a: vec2u, b: vec2u) -> vec2u {
    if a.y == 0u && b.y == 0u {
        return vec2u(a.x / b.x, 0);
    }
    var quotient = a;
    var rest = vec2u();
    for (var bit = 0; bit < 64; bit++) {
        rest = long_sum(rest, rest) | vec2u(quotient.y >> 31, 0);
        quotient = long_sum(quotient, quotient);
        if !unsigned_long_less(rest, b) {
            rest = long_difference(rest, b);
            quotient.x |= 1u;
        }
    }
    return quotient;
}

fn unsigned_long_remainder(a: vec2u, b: vec2u) -> vec2u {
    return long_difference(a, long_product(unsigned_long_quotient(a, b), b));
}

fn long_negated_if(x: vec2u, test: bool) -> vec2u {
    return select(x, long_difference(vec2u(), x), test);
}

fn signed_long_quotient(a: vec2u, b: vec2u) -> vec2u {
    let dividend = long_negated_if(a, i32(a.y) < 0);
    let divisor = long_negated_if(b, i32(b.y) < 0);
    return long_negated_if(unsigned_long_quotient(dividend, divisor), i32(a.y ^ b.y) < 0);
}

fn signed_long_remainder(a: vec2u, b: vec2u) -> vec2u {
    return long_difference(a, long_product(signed_long_quotient(a, b), b));
}
