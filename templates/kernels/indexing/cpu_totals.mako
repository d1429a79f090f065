## How the `cpu` scatters start their totals, combine updates into them, and write them out.
## These functions use the kernel's TOTALS, CARRIES and HITS, which have a SLOT for each of the
## task's destinations: its tile of the HEIGHT rows from TOP. `is_long` is whether sums need carries.
#include "sums.mako"
#include "indexing/cpu_tasks.mako"
#include "indexing/updates.mako"

#define TOTALS ${k.arrays.totals}
#define CARRIES ${k.arrays.carries}
#define HITS ${k.arrays.hits}
#define SLOT ${k.slot}
#define TOP ${k.rows.start}
#define HEIGHT ${k.rows.size}
## Whether `out` itself holds the totals.
#define IN_OUT ${k.may_total_in_out and k.scatter.stepwise}
## Whether a position has several columns, all with one index.
#define BY_SLICE ${k.by_slice}
#define HAS_CARRIES ${k.has_carries}
#define LONGEST_PLAIN_SUM ${k.longest_plain_sum}

inline auto total_at(const index_t row, const index_t column)
{
    return IN_OUT ? &out[in_out(row, column)] : &TOTALS[SLOT(row, column)];
}

inline auto old_value(const index_t row, const index_t column)
{
    return HAS_DATA ? data[in_data(row, column)] : 0;
}

## Applying updates

## Applies the updates of the task's columns at one position.
inline void apply_position(const index_t position, const bool is_long)
{
    #pragma unroll UNROLL
    for (index_t n = 0; n < (BY_SLICE ? 1 : WIDTH); ++n) {
        const index_t row = row_at(in_indices(position, n));
        if (row < 0) {
            report(row);
        } else if (BY_SLICE) {
            apply_slice(row, position, is_long);
        } else {
            apply_element(row, n, &UPDATES[in_updates(position, n)], is_long);
        }
    }
}

inline void apply_element(const index_t row, const index_t column, const update_t *from, const bool is_long)
{
    take(total_t, row, column, from, is_long);
    if (COUNTS) {
        ++HITS[SLOT(row, column)];
    }
}

inline void apply_slice(const index_t row, const index_t position, const bool is_long)
{
    take_slice(row, position, 0, WIDTH, is_long);
    if (COUNTS) {
        for (index_t n = 0; n < WIDTH; ++n) {
            ++HITS[SLOT(row, n)];
        }
    }
}

## Combines `size` updates, from column `left` of `position`, into the first totals of `row`: as
## whole vectors, then narrow ones, and then one at a time.
inline void take_slice(const index_t row, const index_t position, const index_t left, const index_t size,
                       const bool is_long)
{
    const bool is_dense = DENSE_UPDATES && (!IN_OUT || DENSE_OUT);
    const index_t source = in_updates(position, left);
    const index_t in_vectors = is_dense && LANES > 4 ? size / LANES * LANES : 0;
    const index_t in_fours = is_dense ? size / 4 * 4 : 0;
    for (index_t n = 0; n < in_vectors; n += LANES) {
        take(vector_of(total_t, LANES), row, n, &UPDATES[source + n], is_long);
    }
    for (index_t n = in_vectors; n < in_fours; n += 4) {
        take(vector_of(total_t, 4), row, n, &UPDATES[source + n], is_long);
    }
    for (index_t n = in_fours; n < size; ++n) {
        take(total_t, row, n, &UPDATES[source + n * ${k.p.inner.stride("updates")}], is_long);
    }
}

## Combines an update into a total, or a vector of each.
inline void take(typename T, const index_t row, const index_t column, const update_t *from, const bool is_long)
{
    const T update = load(T, from);
    if (is_long && (lanes(T) > 1 || dwarfs(*total_at(row, column), update))) {
        T total = load(T, total_at(row, column));
        T carry = load(T, &CARRIES[SLOT(row, column)]);
        add_with_carry(&total, &carry, update);
        store(total_at(row, column), total);
        store(&CARRIES[SLOT(row, column)], carry);
    } else {
        store(total_at(row, column), FOLD(load(T, total_at(row, column)), update));
    }
}

// Whether adding the update plainly would lose more of it than a short sum does.
bool dwarfs(const T total, const T update)
{
    return !likely((fabs(total) <= LONGEST_PLAIN_SUM * fabs(update)) | (update == 0));
}

## Combines the chain of `links` from `head`, for `size` columns from `left`. The caller declares
## `totals`, `carries` and `hits`, which counts the links. The carries start once it has grown long.
inline void take_chain(const index_t head, const index_t left, const index_t size)
{
    for (index_t n = 0; n < size; ++n) {
        totals[n] = identity(FOLD);
    }
    for (index_t entry = head; entry >= 0; entry = links[entry]) {
        if (BY_ELEMENT) {
            take(total_t, 0, 0, &UPDATES[ELEMENT(entry).updates], HAS_CARRIES && hits >= LONGEST_PLAIN_SUM);
        } else {
            take_slice(0, entry - FIRST_ENTRY, left, size, HAS_CARRIES && hits >= LONGEST_PLAIN_SUM);
        }
        ++hits;
        if (hits == LONGEST_PLAIN_SUM) {
            for (index_t n = 0; n < size; ++n) {
                carries[n] = 0;
            }
        }
    }
}

## Starting and finishing

## Runs its body for each `row` and column `n` of the task's destinations.
<%def name="each_cell()">
    for (index_t row = TOP; row < TOP + HEIGHT; ++row) {
        for (index_t n = 0; n < WIDTH; ++n) {
            ${caller.body()}
        }
    }
</%def>

inline void start_rows()
{
    if (!(IN_OUT && HAS_DATA)) {
        <%self:each_cell>
            *total_at(row, n) = identity(FOLD);
            if (COUNTS) {
                HITS[SLOT(row, n)] = 0;
            }
        </%self:each_cell>
    } else if (data != out) {
        <%self:each_cell>
            out[in_out(row, n)] = data[in_data(row, n)];
        </%self:each_cell>
    }
}

inline void clear_carries(const bool is_long)
{
    if (is_long) {
        <%self:each_cell>
            CARRIES[SLOT(row, n)] = 0;
        </%self:each_cell>
    }
}

inline void finish_rows()
{
    if (!IN_OUT) {
        <%self:each_cell>
            out[in_out(row, n)] = result_of(old_value(row, n), *total_at(row, n), COUNTS ? HITS[SLOT(row, n)] : 0);
        </%self:each_cell>
    }
}
