## What the gradients share across schedules. `owners[entry]` is the entry's segment, or -1.
#include "segments/common.mako"

inline void check_offsets(const index_t segment)
{
    const index_t begin = offset_of(segment);
    if (begin < 0 || offset_of(segment + 1) < begin) {
        *bad_index = 1;
    }
}

inline bool holds(const index_t segment, const index_t entry)
{
    return segment >= 0 && offset_of(segment) >= 0 && offset_of(segment) <= entry
           && entry < offset_of(segment + 1);
}
