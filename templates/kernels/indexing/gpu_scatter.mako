## The scatters that store their updates, with no atomic on the output.
#include "gpu.mako"
#include "indexing/updates.mako"

// Starts the output as ${"a copy of the data" if k.scatter.has_data else "zeros"}.
kernel copy()
{
    const index_t first = first_element();
    pack_t values[WORK];
    if (HAS_DATA) {
        <%gpu:each_clamped>
            values[n] = load(pack_t, &data[${k.p.copied}(i).data]);
        </%gpu:each_clamped>
    }
    <%gpu:each>
        store(&out[${k.p.copied}(i).out], HAS_DATA ? values[n] : (pack_t)0);
    </%gpu:each>
}

// Resets the winner of each index in use.
kernel reset()
{
    <%gpu:elements>
        const index_t row = row_at(ENTRY(i).indices);
        if (row < 0) {
            report(row);
        } else {
            winners[key_of(ENTRY(i), row)] = 0;
        }
    </%gpu:elements>
}

// Finds the last position to hold each index.
kernel claim()
{
    <%gpu:elements>
        const index_t row = row_at(ENTRY(i).indices);
        if (row < 0) {
            report(row);
        } else {
            atomic_max(&winners[key_of(ENTRY(i), row)], ENTRY(i).position);
        }
    </%gpu:elements>
}

// Stores ${"the updates that won" if k.is_claimed else "each update"}.
kernel store_updates()
{
    const index_t first = first_element();
    index_t rows[WORK];
    updates_t values[WORK];
    read_updates(first, rows, values, 1);
    if (${k.is_claimed}) {
        <%gpu:each_clamped>
            const auto at = ELEMENT(i);
            const index_t row = rows[n];
            rows[n] = row >= 0 && winners[key_of(at, row)] == at.position ? row : -1;
        </%gpu:each_clamped>
    }
    <%gpu:each>
        if (rows[n] >= 0) {
            store(&out[ELEMENT(i).out + rows[n] * OUT_STRIDE], CONVERTS ? converted_for(out, values[n]) : values[n]);
        }
    </%gpu:each>
}

// Combines each update with the output. No other lands there, so it needs no atomic.
kernel unique()
{
    const index_t first = first_element();
    index_t rows[WORK];
    updates_t values[WORK];
    pack_t old[WORK];
    read_updates(first, rows, values, 1);
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        const index_t i = first + n * GROUP_SIZE;
        old[n] = i < COUNT && rows[n] >= 0 ? load(pack_t, &out[ELEMENT(i).out + rows[n] * OUT_STRIDE]) : 0;
    }
    <%gpu:each>
        #pragma unroll
        for (int m = 0; m < lanes(pack_t); ++m) {
            const total_t value = values[n].at[m];
            old[n].at[m] = result_of(old[n].at[m], value, 1);
        }
        if (rows[n] >= 0) {
            store(&out[ELEMENT(i).out + rows[n] * OUT_STRIDE], old[n]);
        }
    </%gpu:each>
}

// A group stores part of one slice, unless a later position has the same index.
kernel latest()
{
    shared int overwriters[1];
    const index_t task = group_id, entry = ${k.at["entries"]};
    const auto at = ENTRY(entry);
    const index_t row = row_at(at.indices);
    const index_t first = ${k.at["tiles"]} * (GROUP_SIZE * WORK) + local_id;
    updates_t values[WORK];
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        const auto own = ${k.p.in_slice}(entry, min(first + n * GROUP_SIZE, SLICE - 1));
        values[n] = load(updates_t, &UPDATES[own.updates]);
    }
    if (local_id == 0) {
        overwriters[0] = 0;
    }
    barrier();
    #pragma unroll 4
    for (index_t ahead = local_id + 1; at.position + ahead < POSITIONS; ahead += GROUP_SIZE) {
        if (row_at(ENTRY(entry + ahead).indices) == row) {
            atomic_add(&overwriters[0], 1);
        }
    }
    barrier();
    if (row < 0) {
        report(row);
    } else if (overwriters[0] == 0) {
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const index_t column = first + n * GROUP_SIZE;
            if (column < SLICE) {
                const auto own = ${k.p.in_slice}(entry, column);
                store(&out[own.out + row * OUT_STRIDE], CONVERTS ? converted_for(out, values[n]) : values[n]);
            }
        }
    }
}

// The first update of each destination combines them all, in order.
kernel few()
{
    <%gpu:elements>
        const auto at = ELEMENT(i), top = PLACE(at.outer, 0, at.column);
        const index_t row = row_at(at.indices);
        if (row < 0) {
            report(row);
            return;
        }
        const index_t first_index = top.indices, first_update = top.updates;
        total_t total = identity(FOLD);
        index_t hits = 0;
        for (index_t other = 0; other < POSITIONS; ++other) {
            if (row_at(first_index + POSITION(other).indices) == row) {
                if (other < at.position) {
                    return;
                }
                total = FOLD(total, (total_t)UPDATES[first_update + POSITION(other).updates]);
                ++hits;
            }
        }
        const index_t target = at.out + row * OUT_STRIDE;
        out[target] = result_of(out[target], total, hits);
    </%gpu:elements>
}

## Reads the `rows` and the `values` of all of a thread's updates, and reports a bad index. So many
## neighbouring `threads` share each update.
inline void read_updates(const index_t first, index_t *rows, updates_t *values, constexpr int threads)
{
    bool bad = false;
    <%gpu:each_clamped>
        const index_t update = i / threads;
        rows[n] = row_at(ELEMENT(update).indices);
        values[n] = load(updates_t, &UPDATES[ELEMENT(update).updates]);
        bad |= is_bad_row(rows[n]);
    </%gpu:each_clamped>
    if (bad) {
        *bad_index = 1;
    }
}
