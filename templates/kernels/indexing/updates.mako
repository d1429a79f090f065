## What every scatter shares: FOLD combines a destination's updates into a total.
#include "indexing/rows.mako"

typedef ${k.scatter.dtype} element_t;
typedef ${k.scatter.update_dtype} update_t;
typedef ${k.scatter.accumulator} total_t;
#define FOLD ${k.scatter.fold}
## A gradient calls its updates `grad`. It has no data, and starts from zeros.
#define UPDATES ${k.scatter.updates}
#define HAS_DATA ${k.scatter.has_data}
## Whether the updates have another type than the data.
#define CONVERTS ${bool(k.scatter.converted)}
## Whether the last update wins.
#define REPLACES ${k.scatter.replaces}
## Whether a result depends on how many updates landed: their `hits`.
#define COUNTS ${k.scatter.counts}

## What an output holds, from its old value and the total and number of its updates.
inline element_t result_of(auto old, auto total, auto hits)
{
    return COUNTS ? counted(old, total, hits) : HAS_DATA ? FOLD((total_t)old, total) : total;
}

// What an output holds, from its old value and the total and number of its updates.
element_t counted(const element_t old, total_t total, index_t hits)
{
    if (${k.scatter.include_self}) {
        total = FOLD((total_t)old, total);
        ++hits;
    } else if (hits == 0) {
        return old;
    }
    if (!${k.scatter.averages}) {
        return total;
    }
    if (is_signed(element_t)) {
        const int64_t sum = total;
        return sum / hits - (sum % hits < 0);  // rounded down
    }
    return total / hits;
}

typedef like(pack_t, update_t) updates_t;

## On a GPU: how many updates the thread's `value` stands for, once its warp has merged any that it
## should. Every thread of a warp must come here.
inline int merged_count(const index_t cell, total_t *value)
{
    return WARP > 1 && ${k.merges_neighbours} ? merge_neighbours(cell, value) : 1;
}

// Sorted or skewed indices would have many lanes queue for one cell. So the first lane of each run
// of equal cells takes in the others' values. Returns how many a lane then stands for.
int merge_neighbours(const index_t cell, total_t *value)
{
    const int lane = local_id % WARP;
    const uint32_t ends = ballot(shuffle_down(cell, 1) != cell || lane == WARP - 1);
    if (popcount(ends) == WARP) {
        return 1;
    }
    const int length = popcount((ends >> lane) ^ ((ends >> lane) - 1));  // from this lane on
    #pragma unroll
    for (int gap = 1; gap < WARP; gap *= 2) {
        const total_t other = shuffle_down(*value, gap);
        *value = gap < length ? FOLD(*value, other) : *value;
    }
    return lane == 0 || ends >> (lane - 1) & 1 ? length : 0;
}
