## Reading and searching offsets that may be out of range, or out of order.

// An offset, or -1 if it lies outside 0 to `entries`, judged at its full width.
index_t bound_of(const T offset, const index_t entries)
{
    return (uint64_t)offset <= (uint64_t)entries ? (index_t)offset : -1;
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
