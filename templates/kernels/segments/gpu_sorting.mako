## What comes before and after the sort of a gradient's entries by row.
#include "gpu.mako"
#include "segments/gpu_owners.mako"

// Checks the offsets, and finds the segment and the row of each entry.
kernel label()
{
    shared index_t bracket[2];
    bracket_segments(group_id * GROUP_SIZE, group_id * GROUP_SIZE + GROUP_SIZE - 1);
    <%gpu:elements>
        const index_t row = data_row_of(i);
        index_t segment;
        find_owner(&segment, i);
        if (segment >= 0 && row < 0) {
            report(row);
        }
        owners[i] = segment;
        keys[i] = segment < 0 || row < 0 ? ROWS : row;  // which sorts last
        order[i] = i;
    </%gpu:elements>
}

// Finds where each row's entries start among the sorted ones.
kernel find_starts()
{
    shared index_t bracket[2];
    const auto sorted = &keys[${k.order_start}];
    narrow_search(sorted, 1, ENTRIES, ROWS, group_id * GROUP_SIZE, group_id * GROUP_SIZE + GROUP_SIZE - 1);
    <%gpu:elements>
        index_t start;
        finish_search(&start, sorted, 1, ROWS, i);
        starts[i] = start;
    </%gpu:elements>
}
