## What a gradient first works out, and the gradient by the weights.
#include "cpu.mako"
#include "segments/gradient.mako"

// Checks the offsets, and finds the segment of each entry.
kernel label()
{
    <%cpu:each_task>
        const index_t first = task * ${k.chunk}, next = first + ${k.chunk};
        for (index_t n = first; n < min(next, SEGMENTS); ++n) {
            check_offsets(n);
        }
        const index_t end = min(next, ENTRIES), last_segment = last_started(end - 1);
        index_t segment = last_started(first);
        for (index_t entry = first; entry < end; ++entry) {
            while (segment < last_segment && offset_of(segment + 1) <= entry) {
                ++segment;
            }
            owners[entry] = holds(segment, entry) ? segment : -1;
        }
    </%cpu:each_task>
}

// Sorts the entries by row, by counting. Those of one row stay in order.
kernel sort()
{
    for (index_t row = 0; row <= ROWS; ++row) {
        starts[row] = 0;
    }
    for (index_t entry = 0; entry < ENTRIES; ++entry) {
        const index_t row = owners[entry] < 0 ? -1 : data_row_of(entry);
        if (row >= 0) {
            ++starts[row];
        } else if (owners[entry] >= 0) {
            report(row);
        }
    }
    for (index_t row = 0; row < ROWS; ++row) {
        starts[row + 1] += starts[row];
    }
    for (index_t entry = ENTRIES - 1; entry >= 0; --entry) {
        const index_t row = owners[entry] < 0 ? -1 : data_row_of(entry);
        if (row >= 0) {
            order[--starts[row]] = entry;
        }
    }
}

// Takes the dot product of each entry's row with its share of the gradient.
kernel dots()
{
    <%cpu:each_task>
        const index_t entry = task, segment = owners[entry];
        const index_t row = segment < 0 ? -1 : data_row_of(entry);
        wide_t total = 0, carry = 0;
        if (row >= 0) {
            const weight_t weight = weight_of(entry);
            for (index_t first = 0; first < WIDTH; first += ${k.block}) {
                const index_t count = min(WIDTH - first, ${k.block});
                const index_t in_vectors = ${k.p.has_dense_rows} ? count / LANES * LANES : 0;
                if (!is_baked(in_vectors) || in_vectors > 0) {
                    vector_t sums = 0;
                    for (index_t n = 0; n < in_vectors; n += LANES) {
                        vector_t term;
                        find_weight_term(&term, weight, entry, segment, row, first + n);
                        sums += term;
                    }
                    add_with_carry(&total, &carry, fold_lanes(FOLD, sums));
                }
                for (index_t n = in_vectors; n < count; ++n) {
                    wide_t term;
                    find_weight_term(&term, weight, entry, segment, row, first + n);
                    add_with_carry(&total, &carry, term);
                }
            }
        } else if (segment >= 0) {
            report(row);
        }
        out[entry] = total;
    </%cpu:each_task>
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
