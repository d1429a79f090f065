## What an input `x` adds to a fold. `at` is its position among its output's inputs. Some use the
## values of earlier folds, and the scales of units.mako.

inline auto itself(auto x, auto at)
{
    return x;
}

inline auto magnitude(const T x, auto at)
{
    return is_float(T) ? fabs(x) : ${k.combiner.dtype.kind == "int"} && x >> (8 * sizeof(lane_of(T)) - 1) != 0 ? -x : x;
}

inline auto square(auto x, auto at)
{
    return RESCALES ? squared(pinned(x * scale)) : x * x;
}

inline auto from_origin(auto x, auto at)
{
    return RESCALES ? pinned(pinned(x * shrink) - origin * shrink) * grow : pinned(x - origin);
}

inline auto squared_from_mean(auto x, auto at)
{
    return squared(from_origin(x, at) - mean);
}

inline auto below_peak(auto x, auto at)
{
    return decay(x - peak);
}

inline auto to_the_power(auto x, auto at)
{
    return pow(fabs(x), POWER);
}

inline auto power_of_share(auto x, auto at)
{
    return share_to_the_power(fabs(x), peak, POWER);
}

inline auto power_or_trace(auto x, auto at)
{
    return traced_power(x);
}

inline auto position_if_best(const T x, auto at)
{
    return x == best || (is_float(T) && x != x) ? (like(T, index_t))at : identity(${k.combiner.answer});
}

T squared(const T x)
{
    return x * x;
}

// The peak's own share is 1, even if it is 0 or infinite.
T share_to_the_power(const T size, const T peak, const T power)
{
    return pow(size == peak ? 1 : size / peak, power);
}

// An input whose power vanishes leaves a trace, so that only zeros sum to 0.
T traced_power(const T x)
{
    const T size = fabs(x), tiny = ${2.0**k.combiner.limits.tiny};
    return (POWER == 2 ? size * size : pow(size, POWER)) + (size < tiny ? size : tiny);
}

// exp(x) for x < 1. NaN gives almost 0: it comes of infinite inputs, which the peak already holds.
T decay(T x)
{
    const int lowest = sizeof(lane_of(T)) == 4 ? -87 : -700;
    x = x > (T)lowest ? x : lowest;
    if (ON_CPU && sizeof(lane_of(T)) == 4) {
        const T shifted = x * 1.44269504 + 12582912.0;  // its low bits are the power of two
        const T power = shifted - 12582912.0;
        const T r = x - power * 0.693359375 + power * 2.12194440e-4;
        const T high = ((r * 1.38368e-3 + 8.37482e-3) * r + 4.166823e-2) * r + 0.1666642;
        const T mantissa = ((high * r + 0.49999992) * r + 1.0) * r + 1.0;
        return bit_cast(T, bit_cast(unsigned_of(T), mantissa) + (bit_cast(unsigned_of(T), shifted) << 23));
    }
    return ON_CPU ? exp(x) : quick_exp(x);
}
