## The scatters in which a task has every row of some columns.
#include "cpu.mako"
#include "indexing/cpu_totals.mako"

#define IS_LONG ${k.may_be_long}
## Whether applying updates one by one to the stored type gives the right result.
#define STEPWISE ${k.scatter.stepwise}
#define HAS_TILES ${k.tiles != 1}

// Applies every update of some columns to a private tile, then writes the tile once.
kernel tiles()
{
    ${k.held} totals[${k.capacity}];  // every row of the tile's columns
    total_t carries[${k.capacity}];
    index_t hits[${k.capacity}];
    const bool starts_from_data = STEPWISE && HAS_DATA;
    <%cpu:each_task>
        for (index_t row = 0; row < LENGTH; ++row) {
            if (starts_from_data && HAS_TILES && DENSE_DATA && row + LEAD < LENGTH) {
                fetch_run(&data[in_data(row + LEAD, 0)], WIDTH);
            }
            for (index_t n = 0; n < WIDTH; ++n) {
                totals[SLOT(row, n)] = starts_from_data ? data[in_data(row, n)] : identity(FOLD);
                hits[SLOT(row, n)] = 0;
            }
        }
        clear_carries(IS_LONG);
        #pragma unroll ${k.p.inner.size == 1} ? UNROLL : 0
        for (index_t position = 0; position < POSITIONS; ++position) {
            fetch_columns(position + LEAD);
            apply_position(position, IS_LONG);
        }
        if (!STEPWISE) {
            finish_rows();
        } else if (${k.p.inner.size == 1 and k.p.axis_stride["out"] == 1}) {
            write_out(&out[in_out(0, 0)], totals, LENGTH);
        } else if (DENSE_OUT) {
            for (index_t row = 0; row < LENGTH; ++row) {
                write_out(&out[in_out(row, 0)], &totals[SLOT(row, 0)], WIDTH);
            }
        } else {
            <%cpu_totals:each_cell>
                out[in_out(row, n)] = totals[SLOT(row, n)];
            </%cpu_totals:each_cell>
        }
    </%cpu:each_task>
}

// Owns a range of columns, and applies each of their updates where it lands.
kernel ranges()
{
    const int rows_ahead = 16;
    <%cpu:each_task>
        start_rows();
        clear_carries(IS_LONG);
        #pragma unroll ${k.p.inner.size == 1} ? UNROLL : 0
        for (index_t position = 0; position < POSITIONS; ++position) {
            if (BY_SLICE && (!IN_OUT || DENSE_OUT) && position + rows_ahead < POSITIONS) {
                const index_t soon = row_at(in_indices(position + rows_ahead, 0));
                fetch_row(total_at(max(soon, 0), 0), WIDTH);
            }
            fetch_columns(position + LEAD);
            apply_position(position, IS_LONG);
        }
        finish_rows();
    </%cpu:each_task>
}

## The hardware does not follow a few columns down the rows.
inline void fetch_columns(const index_t position)
{
    if (HAS_TILES && position < POSITIONS) {
        if (DENSE_INDICES) {
            fetch_run(&indices[in_indices(position, 0)], WIDTH);
        }
        if (DENSE_UPDATES) {
            fetch_run(&UPDATES[in_updates(position, 0)], WIDTH);
        }
    }
}

// Sets what no update can reach.
kernel copy_data()
{
    <%cpu:each_task>
        for (index_t n = 0; n < SIZE; ++n) {
            out[${k.p.copied}(BEGIN + n).out] = HAS_DATA ? data[${k.p.copied}(BEGIN + n).data] : 0;
        }
    </%cpu:each_task>
}
