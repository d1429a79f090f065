## Reading and searching offsets that may be out of range, or out of order.

// An offset, or -1 if it lies outside 0 to `entries`, judged at its full width.
index_t bound_of(const T offset, const index_t entries)
{
    typedef unsigned_of(typeof(offset + entries)) bits_t;
    return (bits_t)offset <= (bits_t)entries ? (index_t)offset : -1;
}

// How many of `count` offsets are below `target`, once `slope` times its number is added to each.
// The answer never falls as `target` rises, even if the offsets are out of order.
index_t bounds_below(const T *offsets, const index_t step, index_t count, const index_t entries,
                     const index_t slope, const index_t target)
{
    const int ways = ON_CPU ? 2 : 8;  // that each turn cuts the range in
    index_t below = 0;
    while (count > 0) {
        const index_t gap = count / ways + 1, end = below + count;
        index_t passed = 0;
        #pragma unroll
        for (int n = 1; n < ways; ++n) {
            const index_t last = below + min(n * gap, count) - 1;
            const index_t bound = bound_of(offsets[last * step], entries);
            passed += (bound < 0 ? 0 : bound) + last * slope < target;
        }
        below += min(passed * gap, count);
        count = min(gap - 1, end - below);
    }
    return below;
}

## The same, for a whole warp that has one target.
inline index_t bounds_below_by_warp(auto offsets, const index_t step, const index_t count,
                                    const index_t entries, const index_t slope, const index_t target)
{
    return WARP > 1 ? search_by_warp(offsets, step, count, entries, slope, target, local_id % WARP)
        : bounds_below(offsets, step, count, entries, slope, target);
}

// Counts the offsets below `target`, once `slope` times its number is added to each. Each lane of a
// warp tries one in a turn. The answer never falls as `target` rises, even if they are out of order.
index_t search_by_warp(const T *offsets, const index_t step, index_t count, const index_t entries,
                       const index_t slope, const index_t target, const int lane)
{
    index_t below = 0;
    while (count > 0) {
        const index_t gap = count / WARP + 1, end = below + count;
        const index_t last = below + min((lane + 1) * gap, count) - 1;
        const bool is_below = max(bound_of(offsets[last * step], entries), 0) + last * slope < target;
        const index_t passed = popcount(ballot(is_below && lane < WARP - 1));
        below += min(passed * gap, count);
        count = min(gap - 1, end - below);
    }
    return below;
}
