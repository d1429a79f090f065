## Finding the segments of a group's entries. Two warps first narrow the search down for all of them,
## to the kernel's shared `bracket`.
#include "segments/gradient.mako"

## Brackets how many of `count` bounds are below any target from `least` to `greatest`.
inline void narrow_search(auto bounds, const index_t step, const index_t count, const index_t limit,
                          const index_t least, const index_t greatest)
{
    const int thread = local_id;
    for (int side = thread / WARP; side < 2; side += GROUP_SIZE / WARP) {
        const index_t below = bounds_below_by_warp(bounds, step, count, limit, 0, side ? greatest : least);
        if (thread % WARP == 0) {
            bracket[side] = below;
        }
    }
    barrier();
}

inline void finish_search(index_t *below, auto bounds, const index_t step, const index_t limit,
                          const index_t target)
{
    *below = bracket[0];
    for (index_t open = bracket[1] - bracket[0]; open > 0; open >>= 1) {
        const index_t gap = (open + 1) >> 1;
        *below += bound_of(bounds[(*below + gap - 1) * step], limit) < target ? gap : 0;
    }
}

## For a group that has the entries from `first` to `last`. The groups also check all of the offsets.
inline void bracket_segments(const index_t first, const index_t last)
{
    narrow_search(offsets, OFFSETS_STEP, SEGMENTS, ENTRIES, first + 1, last + 1);
    for (index_t n = group_id * GROUP_SIZE + local_id; n < SEGMENTS; n += ${k.groups} * GROUP_SIZE) {
        check_offsets(n);
    }
}

## An entry's segment, or -1.
inline void find_owner(index_t *segment, const index_t entry)
{
    index_t started;
    finish_search(&started, offsets, OFFSETS_STEP, ENTRIES, entry + 1);
    *segment = holds(started - 1, entry) ? started - 1 : -1;
}
