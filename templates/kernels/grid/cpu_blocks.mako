## A block of one sample's points, whose corners are listed once for all channels.
#include "cpu.mako"
#include "grid/corners.mako"

#define BLOCK ${k.block}
## The nearest cell has no slope, so there is nothing to read.
#define IS_FLAT (${k.has_slopes} && TAPS == 1)

## Declares `corner_cells` and `all_factors`, and fills them for the `count` points from `first`.
<%def name="list_corners()">
    const index_t listed = IS_FLAT ? 0 : count;
    aligned index_t corner_cells[CORNERS][BLOCK];
    aligned wide_t all_factors[FACTORS][CORNERS][BLOCK], given[BLOCK * DIMS];
    for (index_t n = 0; n < listed * DIMS; ++n) {
        given[n] = grid[(sample * POINTS + first) * DIMS + n];
    }
    for (index_t n = listed * DIMS; n < ceil_div(listed, LANES) * LANES * DIMS; ++n) {
        given[n] = 0;
    }
    for (index_t point = 0; point < listed; point += LANES) {
        fetch_run(&grid[(sample * POINTS + first + BLOCK + point) * DIMS], LANES * DIMS);
        vector_t coordinates[DIMS];
        #pragma unroll
        for (int axis = 0; axis < DIMS; ++axis) {
            coordinates[axis] = unzip(vector_t, DIMS, &given[point * DIMS], axis);
        }
        <%corners:each_corner kind="vector_t">
            store(&corner_cells[corner][point], cell);
            #pragma unroll
            for (int axis = 0; axis < FACTORS; ++axis) {
                store(&all_factors[axis][corner][point], factors[axis]);
            }
        </%corners:each_corner>
    }
</%def>
