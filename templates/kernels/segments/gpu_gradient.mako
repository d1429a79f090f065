## What a gradient first works out, and the gradient by the weights.
#include "gpu.mako"
#include "segments/gradient.mako"

## Threads that share an entry.
#define TEAM_SIZE ${k.team_size}

// Checks the offsets, and finds the segment of each entry.
kernel label()
{
    <%gpu:elements>
        if (i < SEGMENTS) {
            check_offsets(i);
        }
        if (i < ENTRIES) {
            const index_t started = last_started(i);
            const index_t segment = holds(started, i) ? started : -1;
            owners[i] = segment;
            if (IS_SORTED) {
                const index_t row = segment < 0 ? -1 : data_row_of(i);
                if (segment >= 0 && row < 0) {
                    report(row);
                }
                keys[i] = row < 0 ? ROWS : row;  // which sorts last
                order[i] = i;
            }
        }
    </%gpu:elements>
}

// Finds where each row's entries start among the sorted ones.
kernel find_starts()
{
    <%gpu:elements>
        starts[i] = bounds_below(&keys[${k.order_start}], 1, ENTRIES, ROWS, 0, i);
    </%gpu:elements>
}

// Takes the dot product of each entry's row with its share of the gradient.
kernel dots()
{
    shared wide_t totals[GROUP_SIZE];
    const int thread = local_id, member = thread % TEAM_SIZE;
    const index_t entry = group_id * (GROUP_SIZE / TEAM_SIZE) + thread / TEAM_SIZE;
    wide_t total = 0, carry = 0;
    if (entry < ENTRIES) {
        const index_t segment = owners[entry], row = segment < 0 ? -1 : data_row_of(entry);
        if (row >= 0) {
            const weight_t weight = weight_of(entry);
            #pragma unroll 4
            for (index_t column = member; column < WIDTH; column += TEAM_SIZE) {
                wide_t term;
                find_weight_term(&term, weight, entry, segment, row, column);
                add_with_carry(&total, &carry, term);
            }
        } else if (segment >= 0) {
            report(row);
        }
    }
    totals[thread] = total;
    barrier();
    if (entry < ENTRIES && member == 0) {
        for (int n = 1; n < TEAM_SIZE; ++n) {
            total += totals[thread + n];
        }
        out[entry] = total;
    }
}
