## From a segment's reduction to the outputs of its rows.
#define IS_GRADIENT ${k.p.is_gradient}

// What a segment's exponentials are multiplied by. It is NaN unless their peak is finite.
T scale_of(const T peak, const T total)
{
    return (pinned(pinned(peak) - peak) + 1) / total;
}

// Unlike `decay`, this ends in an exact 0, as for an input of -infinity.
T exponential(const T gap)
{
    const int lowest = sizeof(lane_of(T)) == 4 ? -87 : -700;
    return gap > (T)lowest ? decay(gap) : 0;
}
