## A scatter whose time and scratch follow its updates, though duplicates must meet before they land.
## `slots` is a hash table of the chains' first entries, and `links` has the next after each, or -1.
#include "cpu.mako"
#include "indexing/cpu_totals.mako"

#define SLOTS ${k.lists[0].count}

// Chains the entries that share a destination. Only the first of each chain keeps its key.
kernel hash()
{
    for (index_t n = 0; n < SLOTS; ++n) {
        slots[n] = -1;
    }
    for (index_t n = ${k.p.entries} - 1; n >= 0; --n) {
        const index_t row = row_at(ENTRY(n).indices);
        keys[n] = row < 0 ? -1 : key_of(ENTRY(n), row);
        if (row < 0) {
            report(row);
            continue;
        }
        index_t slot = (uint64_t)keys[n] * 0x9e3779b97f4a7c15u >> (64 - ${k.slot_bits});
        while (slots[slot] >= 0 && keys[slots[slot]] != keys[n]) {
            slot = (slot + 1) & (SLOTS - 1);
        }
        links[n] = slots[slot];
        slots[slot] = n;
        if (links[n] >= 0) {
            keys[links[n]] = -1;
        }
    }
}

// Combines each chain of updates, in order, with its destination.
kernel apply()
{
    <%cpu:each_task>
        const index_t head = FIRST_ENTRY + ${k.at["entries"]}, key = keys[head];
        if (key >= 0) {
            total_t totals[COLUMNS], carries[COLUMNS];
            index_t hits = 0;
            take_chain(head, 0, WIDTH);
            for (index_t n = 0; n < WIDTH; ++n) {
                const index_t target = BY_ELEMENT ? CELL(key).out : in_out(key - FIRST_KEY, n);
                out[target] = result_of(out[target], totals[n], hits);
            }
        }
    </%cpu:each_task>
}
