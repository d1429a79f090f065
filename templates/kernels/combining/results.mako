## An output, from the final `value` of the last fold. Some use the rest of the `state`.

inline auto itself_result(auto value)
{
    return value;
}

inline auto square_root_result(auto value)
{
    return sqrt(value);
}

inline auto logarithm_result(auto value)
{
    return log(value);
}

inline auto root_of_power_result(auto value)
{
    return pow(value, ${1 / k.combiner.power});
}

inline auto root_times_peak_result(auto value)
{
    return state.peak * root_of_power_result(value);
}

## The peak's own term makes the total at least 1, unless the peak is not finite.
inline auto above_peak_result(auto value)
{
    return state.peak + log(value > 1 ? value : 1);
}

inline auto in_units(auto value)
{
    return !RESCALES ? value : ${k.combiner.finish == "square_root"} ? times_unit(value) : times_unit(times_unit(value));
}

inline auto times_unit(auto value)
{
    return pinned(value) * pinned(state.unit);
}

T average(const T total, const index_t count)
{
    if (is_float(T)) {
        return pinned(total) / pinned((lane_of(T))count);
    }
    if (${k.combiner.dtype.kind == "int"}) {
        return (like(T, int64_t))total / (count ? count : 1);
    }
    return total / (lane_of(T))(count ? count : 1);
}
