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

## Sets `term` to what a column, or a vector of them, gives the gradient of an entry's weight.
inline void find_weight_term(T *term, const weight_t weight, const index_t entry,
                             const index_t segment, const index_t row, const index_t column)
{
    const T own = load(T, &data[AT(row, column).data]), value = load(T, source_at(segment, column));
    if (SELECTS) {
        *term = has_won(T, entry, segment, column) ? value * own : 0;  // a loser may be infinite
    } else {
        *term = share_of(value, weight, entry, segment, row, column) * own;
    }
}
