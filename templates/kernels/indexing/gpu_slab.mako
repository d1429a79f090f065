## Gather and scatter through a slab that a group holds: BLOCKS of the outer dims, all LENGTH rows,
## and COLUMNS of the columns. It has CELLS elements, and its indices make PICKS of them.
#include "indexing/gpu_encodings.mako"

#define BLOCKS ${k.blocks}
#define COLUMNS ${k.columns}
#define CELLS ${k.cells}
#define PICKS ${k.picks}
#define CAPACITY ${k.capacity}

// Copies a slab of the data into the group's own memory, and gathers from there.
kernel gather()
{
    shared typeof(data[0]) slab[CAPACITY];
    const index_t task = group_id;
    for (index_t done = 0; done < CELLS; done += GROUP_SIZE * WORK) {
        const index_t first = done + local_id;
        typeof(data[0]) values[WORK];
        <%self:each count="CELLS" along="row" extent="LENGTH">
            values[n] = exists ? data[at.data + row * DATA_STRIDE] : 0;
        </%self:each>
        <%self:each count="CELLS" along="row" extent="LENGTH">
            if (i < CELLS) {
                slab[i] = values[n];
            }
        </%self:each>
    }
    barrier();

    bool bad = false;
    for (index_t done = 0; done < PICKS; done += GROUP_SIZE * WORK) {
        const index_t first = done + local_id;
        typeof(read_index(0)) picked[WORK];
        <%self:each count="PICKS" along="position" extent="POSITIONS">
            picked[n] = exists ? read_index(at.indices) : 0;
        </%self:each>
        <%self:each count="PICKS" along="position" extent="POSITIONS">
            const index_t row = row_of(picked[n]);
            bad |= is_bad_row(row);
            if (exists) {
                out[at.out] = row < 0 ? 0 : slab[top_cell + row * COLUMNS];
            }
        </%self:each>
    }
    if (bad) {
        *bad_index = 1;
    }
}

// Combines all of a slab's updates in the group's own memory, and writes each output once.
kernel scatter()
{
    shared held_t totals[CAPACITY];
    shared uint32_t peaks[CAPACITY];
    shared index_t hits[CAPACITY];
    const index_t task = group_id;
    for (index_t i = local_id; i < CELLS; i += GROUP_SIZE) {
        totals[i] = held_identity();
        peaks[i] = 0;
        hits[i] = 0;
    }
    barrier();

    if (IS_FIXED) {
        // In fixed point the order of a sum cannot matter. Each cell's greatest update sets its scale.
        <%self:each_update>
            uint32_t magnitude = magnitude_of(value);
            if (merged_count(${k.peak.fold}, cell, &magnitude) > 0 && cell >= 0) {
                atomic_max(&peaks[cell], magnitude);
            }
        </%self:each_update>
        barrier();
    }

    bool bad = false;
    <%self:each_update>
        bad |= is_bad_row(row);
        held_t term = encoded(value, cell >= 0 ? peaks[cell] : 0);
        const int merged = merged_count(HELD_FOLD, cell, &term);
        if (merged > 0 && cell >= 0) {
            combine_at(&totals[cell], term);
            if (COUNTS) {
                atomic_add(&hits[cell], merged);
            }
        }
    </%self:each_update>
    if (bad) {
        *bad_index = 1;
    }
    barrier();

    for (index_t done = 0; done < CELLS; done += GROUP_SIZE * WORK) {
        const index_t first = done + local_id;
        element_t old[WORK];
        <%self:each count="CELLS" along="row" extent="LENGTH">
            old[n] = HAS_DATA && exists ? data[at.data + row * DATA_STRIDE] : 0;
        </%self:each>
        <%self:each count="CELLS" along="row" extent="LENGTH">
            if (exists) {
                out[at.out + row * OUT_STRIDE] = result_of(old[n], total_at(totals, i), hits[i]);
            }
        </%self:each>
    }
}

## Runs its body for each of the thread's updates, with its `value`, its `row` and its `cell`, or -1.
<%def name="each_update()">
    for (index_t done = 0; done < PICKS; done += GROUP_SIZE * WORK) {
        const index_t first = done + local_id;
        typeof(read_index(0)) picked[WORK];
        update_t values[WORK];
        <%self:each count="PICKS" along="position" extent="POSITIONS">
            picked[n] = exists ? read_index(at.indices) : 0;
            values[n] = exists ? UPDATES[at.updates] : 0;
        </%self:each>
        <%self:each count="PICKS" along="position" extent="POSITIONS">
            const index_t row = row_of(picked[n]);
            const index_t cell = row >= 0 && exists ? top_cell + row * COLUMNS : -1;
            const total_t value = values[n];
            ${caller.body()}
        </%self:each>
    }
</%def>

## Runs its body for the thread's WORK cells or picks `i`, whose loads are all in flight together.
## Each is at a row or a position, which `along` names. The body sees its place `at`, whether it
## `exists`, and `top_cell`: its column's cell in row 0 of the slab.
<%def name="each(count, along, extent)">
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        const index_t i = first + n * GROUP_SIZE;
        const index_t block = ${k.blocks == 1} ? 0 : divide(i / COLUMNS, ${extent});
        const index_t ${along} = i / COLUMNS - block * ${extent};
        const index_t own_outer = ${k.at["stacks"]} * BLOCKS + block;
        const index_t own_column = ${k.at["tiles"]} * COLUMNS + i % COLUMNS;
        const auto at = PLACE(own_outer, ${along}, own_column);
        const bool exists = i < ${count} && (is_multiple(OUTER, BLOCKS) || own_outer < OUTER)
                && (is_multiple(INNER, COLUMNS) || own_column < INNER);
        const index_t top_cell = block * LENGTH * COLUMNS + i % COLUMNS;
        ${caller.body()}
    }
</%def>
