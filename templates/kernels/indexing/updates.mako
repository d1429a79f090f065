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
