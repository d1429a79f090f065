## A scatter of many updates to few places: each of PARTS of them fills a table, and the tables merge.
#include "cpu.mako"
#include "indexing/cpu_totals.mako"

#define PARTS ${k.parts}
## From one table to the next.
#define PITCH ${k.pitch}
## Whether sums are set aside after each BLOCK of positions, in place of a carry for each update.
#define IN_BLOCKS ${k.in_blocks}
#define BLOCK ${k.block}

// Applies one part of some columns' updates to a table of its own.
kernel partial()
{
    <%cpu:each_task>
        total_t *own_totals = &totals[task * PITCH];
        auto own_hits = COUNTS ? &hits[task * PITCH] : 0;
        auto own_carries = HAS_CARRIES ? &carries[task * PITCH] : 0;
        for (index_t cell = 0; cell < PITCH; ++cell) {
            own_totals[cell] = identity(FOLD);
            if (COUNTS) {
                own_hits[cell] = 0;
            }
            if (HAS_CARRIES) {
                own_carries[cell] = 0;
            }
        }
        if (!IN_BLOCKS) {
            apply_positions(BEGIN, BEGIN + SIZE);
        } else {
            for (index_t first = BEGIN; first < BEGIN + SIZE; first += BLOCK) {
                const index_t end = min(first + BLOCK, BEGIN + SIZE);
                apply_positions(first, end);
                // Sets the block's sums aside. What that rounds off starts the next block.
                for (index_t cell = 0; cell < PITCH; cell += LANES) {
                    typedef vector_of(total_t, LANES) sums_t;
                    sums_t earlier = load(sums_t, &own_carries[cell]);
                    sums_t block = load(sums_t, &own_totals[cell]);
                    settle(&earlier, &block);
                    store(&own_carries[cell], earlier);
                    store(&own_totals[cell], block);
                }
            }
            for (index_t cell = 0; cell < PITCH; ++cell) {
                own_totals[cell] += own_carries[cell];
            }
        }
    </%cpu:each_task>
}

inline void apply_positions(const index_t begin, const index_t end)
{
    ## GCC runs out of registers if it unrolls a block.
    #pragma unroll ${k.p.inner.size == 1} && !IN_BLOCKS ? UNROLL : 0
    for (index_t position = begin; position < end; ++position) {
        ## The hardware does not follow a few columns down the rows.
        if (${k.tiles > 1} && position + LEAD < POSITIONS) {
            if (DENSE_INDICES) {
                fetch_row(&indices[in_indices(position + LEAD, 0)], WIDTH);
            }
            if (DENSE_UPDATES) {
                fetch_row(&UPDATES[in_updates(position + LEAD, 0)], WIDTH);
            }
        }
        if (${k.is_uncached} && position + ${k.totals_lead} < POSITIONS) {
            for (index_t n = 0; n < WIDTH; ++n) {
                const index_t row = row_at(in_indices(position + ${k.totals_lead}, n));
                prefetch(total_at(row, n));
            }
        }
        apply_position(position, HAS_CARRIES && !IN_BLOCKS);
    }
}

// Merges some rows of the parts' tables, in order.
kernel merge()
{
    total_t merged[${k.capacity}];
    index_t landed[${k.capacity}];
    <%cpu:each_task>
        const index_t size = HEIGHT * COLUMNS;
        for (index_t n = 0; n < size; ++n) {
            merged[n] = identity(FOLD);
            landed[n] = 0;
        }
        for (index_t part = 0; part < PARTS; ++part) {
            const index_t table = (${k.at["outer"]} * PARTS + part) * ${k.tiles} + ${k.at["tiles"]};
            const index_t first = table * PITCH + TOP * COLUMNS;
            for (index_t n = 0; n < size; ++n) {
                merged[n] = !REPLACES || hits[first + n] ? FOLD(merged[n], totals[first + n]) : merged[n];
                if (COUNTS) {
                    landed[n] += hits[first + n];
                }
            }
        }
        <%cpu_totals:each_cell>
            out[in_out(row, n)] = result_of(old_value(row, n), merged[SLOT(row, n)], landed[SLOT(row, n)]);
        </%cpu_totals:each_cell>
    </%cpu:each_task>
}
