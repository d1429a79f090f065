## The scatter of whole slices: positions that share an index are chained, and then combined.
## `heads` has the first position of each row's chain, and `links` the next after each, or -1.
## If IS_BATCHED, those positions and rows are counted through all of the batch.
#include "cpu.mako"
#include "indexing/cpu_totals.mako"

## Columns that are combined at a time.
#define PIECE ${k.piece}

// Chains together the positions that share an index.
kernel link()
{
    for (index_t row = 0; row < ${k.p.destinations}; ++row) {
        heads[row] = -1;
    }
    if (REPLACES) {
        for (index_t position = 0; position < ${k.p.entries}; ++position) {
            push(position);
        }
    } else {
        // Backwards, so that each chain runs forwards.
        for (index_t position = ${k.p.entries} - 1; position >= 0; --position) {
            push(position);
        }
    }
}

inline void push(const index_t position)
{
    const index_t row = row_at(ENTRY(position).indices);
    if (row < 0) {
        report(row);
    } else {
        if (!REPLACES) {
            links[position] = heads[key_of(ENTRY(position), row)];
        }
        heads[key_of(ENTRY(position), row)] = position;
    }
}

// Combines each destination slice with its chain of updates, and writes it once.
kernel slices()
{
    <%cpu:each_task>
        const index_t own_row = ${k.at["length"]}, head = heads[FIRST_KEY + own_row];
        if (HAS_DATA && head < 0 && data == out) {
            continue;
        }
        const index_t soon = heads[FIRST_KEY + min(own_row + 2, LENGTH - 1)];
        const index_t after_soon = REPLACES || soon < 0 ? -1 : links[soon];
        // In short pieces, so that reading, writing and fetching a later chain all overlap.
        for (index_t done = 0; done < WIDTH; done += PIECE) {
            const index_t size = min(WIDTH - done, PIECE);
            if (${k.fetches} && soon >= 0) {
                fetch_run(&UPDATES[in_updates(soon - FIRST_ENTRY, done)], size);
            }
            if (${k.fetches} && after_soon >= 0) {
                fetch_run(&UPDATES[in_updates(after_soon - FIRST_ENTRY, done)], size);
            }
            element_t staged[PIECE];
            if (head < 0) {
                for (index_t n = 0; n < size; ++n) {
                    staged[n] = old_value(own_row, done + n);
                }
            } else if (REPLACES) {
                for (index_t n = 0; n < size; ++n) {
                    staged[n] = UPDATES[in_updates(head - FIRST_ENTRY, done + n)];
                }
            } else {
                total_t totals[PIECE], carries[PIECE];
                index_t hits = 0;
                take_chain(head, done, size);
                for (index_t n = 0; n < size; ++n) {
                    staged[n] = result_of(old_value(own_row, done + n), totals[n], hits);
                }
            }
            if (DENSE_OUT) {
                write_out(&out[in_out(own_row, done)], staged, size);
            } else {
                for (index_t n = 0; n < size; ++n) {
                    out[in_out(own_row, done + n)] = staged[n];
                }
            }
        }
    </%cpu:each_task>
}
