## A scatter in two passes: each of PARTS of the positions lists its updates by bins of rows, and then
## each bin applies its own. An entry in a list is a place, with a slice's position or one update.
#include "cpu.mako"
#include "indexing/cpu_totals.mako"

#define PARTS ${k.parts}
#define BINS ${k.bins}
## A bin has 2 ^ ROW_BITS rows.
#define ROW_BITS ${k.row_bits}
## From one list's `starts`, of its bins, to the next's.
#define PITCH ${k.pitch}
## Whether a place is a row of the bin above a column's bits. If not, it is only a row.
#define LISTS_COLUMNS ${k.lists_columns}
#define COLUMN_BITS ${k.column_bits}

// Lists one part of the updates by bin. Those of a bin stay in order.
kernel list()
{
    <%cpu:each_task>
        index_t *own_starts = &starts[task * PITCH];
        for (index_t bin = 0; bin <= BINS; ++bin) {
            own_starts[bin] = 0;
        }
        const index_t earlier_columns = ${k.at["outer"]} * (LISTS_COLUMNS ? INNER : 1) + ${k.tile.start};
        const index_t first_entry = earlier_columns * POSITIONS + BEGIN * WIDTH;
        // Counts them, and fetches the list, which will be written out of order.
        for (index_t done = 0; done < SIZE; done += ${k.batch}) {
            const index_t count = min(SIZE - done, ${k.batch});
            fetch_entries(first_entry + done * WIDTH, count * WIDTH);
            for (index_t position = BEGIN + done; position < BEGIN + done + count; ++position) {
                if (LISTS_COLUMNS && DENSE_UPDATES) {
                    fetch_row(&UPDATES[in_updates(position, 0)], WIDTH);
                }
                for (index_t n = 0; n < WIDTH; ++n) {
                    const index_t row = row_at(in_indices(position, n));
                    if (row < 0) {
                        report(row);
                    } else {
                        ++own_starts[row >> ROW_BITS];
                    }
                }
            }
        }
        index_t bin_end = first_entry;
        for (index_t bin = 0; bin <= BINS; ++bin) {
            bin_end += own_starts[bin];
            own_starts[bin] = bin_end;
        }
        // Each bin fills from its end, which so moves to its start.
        for (index_t position = BEGIN + SIZE - 1; position >= BEGIN; --position) {
            for (index_t n = 0; n < WIDTH; ++n) {
                const index_t row = row_at(in_indices(position, n));
                if (row >= 0) {
                    const index_t entry = --own_starts[row >> ROW_BITS];
                    places[entry] = LISTS_COLUMNS ? (row & (${k.bin_rows} - 1)) << COLUMN_BITS | n : row;
                    if (BY_SLICE) {
                        listed_positions[entry] = position;
                    } else {
                        listed_updates[entry] = UPDATES[in_updates(position, n)];
                    }
                }
            }
        }
    </%cpu:each_task>
}

// Owns a bin of rows, and applies the updates that each part listed for it.
kernel apply()
{
    total_t totals[${k.capacity}], carries[${k.capacity}];
    index_t hits[${k.capacity}];
    int16_t landed[${k.most_rows}];  // slices in each row, until its sum is long
    const int ahead = 16;
    <%cpu:each_task>
        start_rows();
        const index_t own_start = ${k.lists_before} * PARTS * PITCH + ${k.at["bins"]};
        index_t entries = 0;
        for (index_t part = 0; part < PARTS; ++part) {
            entries += starts[own_start + part * PITCH + 1] - starts[own_start + part * PITCH];
        }
        const bool is_long = HAS_CARRIES && entries > LONGEST_PLAIN_SUM;
        if (!BY_SLICE) {
            clear_carries(is_long);
        } else if (is_long) {
            for (index_t row = 0; row < HEIGHT; ++row) {
                landed[row] = 0;
            }
        }
        for (index_t part = 0; part < PARTS; ++part) {
            const index_t end = starts[own_start + part * PITCH + 1];
            const bool has_parts = ${k.parts != 1};
            const index_t next = own_start + min(part + 1, PARTS - 1) * PITCH;
            const index_t next_start = has_parts ? starts[next] : end;
            const index_t next_end = has_parts ? starts[next + 1] : end;
            if (has_parts) {
                fetch_entries(next_start, min(next_end - next_start, ${k.run_entries} * 4));
            }
            for (index_t entry = starts[own_start + part * PITCH]; entry < end; ++entry) {
                const index_t row = LISTS_COLUMNS ? TOP + (places[entry] >> COLUMN_BITS) : places[entry];
                if (BY_SLICE) {
                    const index_t position = listed_positions[entry];
                    // A later entry, which may be in the next part.
                    const index_t soon = entry + ahead + (entry + ahead < end ? 0 : next_start - end);
                    if (DENSE_UPDATES && soon < next_end) {
                        fetch_slice(soon);
                    }
                    const bool row_is_long = is_long && landed[row - TOP] == LONGEST_PLAIN_SUM;
                    if (is_long && !row_is_long) {
                        count_slice(row);
                    }
                    apply_slice(row, position, row_is_long);
                } else {
                    const index_t column = LISTS_COLUMNS ? places[entry] & ((1 << COLUMN_BITS) - 1) : 0;
                    apply_element(row, column, &listed_updates[entry], is_long);
                }
            }
        }
        finish_rows();
    </%cpu:each_task>
}

## A row's carries start only once its own sum has grown long.
inline void count_slice(const index_t row)
{
    if (++landed[row - TOP] == LONGEST_PLAIN_SUM) {
        for (index_t n = 0; n < WIDTH; ++n) {
            CARRIES[SLOT(row, n)] = 0;
        }
    }
}

inline void fetch_entries(const index_t first, const index_t count)
{
    fetch_row(&places[first], count);
    fetch_row(BY_SLICE ? &listed_positions[first] : &listed_updates[first], count);
}

inline void fetch_slice(const index_t entry)
{
    const index_t later = listed_positions[entry];
    fetch_row(&UPDATES[in_updates(later, 0)], WIDTH);
    ## In place, nothing else brings the rows into the cache.
    if (IN_OUT && HAS_DATA && DENSE_OUT) {
        fetch_row(&out[in_out(places[entry], 0)], WIDTH);
    }
}
