## Counting the entries that are not ignored. `tallies` has that count for each whole piece of them.
#include "segments/common.mako"

#define PIECE ${k.piece}

inline void count_item(const index_t item)
{
    index_t count = 0;
    if (${k.is_by_piece}) {
        count_entries(&count, item * PIECE, min(item * PIECE + PIECE, ENTRIES));
        tallies[item] = count;
    } else {
        const index_t begin = max(offset_of(item), 0), end = offset_of(item + 1);
        const index_t first_piece = ceil_div(begin, PIECE), end_piece = end / PIECE;
        if (first_piece >= end_piece) {
            count_entries(&count, begin, end);
        } else if (last_started(begin) == item && last_started(end - 1) == item) {
            // Otherwise the offsets are out of order, and every segment might cover every entry.
            count_entries(&count, begin, first_piece * PIECE);
            for (index_t piece = first_piece; piece < end_piece; ++piece) {
                count += tallies[piece];
            }
            count_entries(&count, end_piece * PIECE, end);
        }
        lengths[item] = count;
    }
}

inline void count_entries(index_t *count, const index_t first, const index_t end)
{
    for (index_t entry = first; entry < end; ++entry) {
        *count += indices[entry * INDICES_STEP] != IGNORED_INDEX;
    }
}
