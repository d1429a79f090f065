## Resizes in two steps. A group first blends the lines that each of its own lines reads, into shared
## memory, and then resizes those along their length. Both steps touch global memory in order.
#include "resize/common.mako"

#define TILE ${k.tile}
#define TILES ${k.tiles}
## The columns that a tile writes in each line, and the pieces of WORK in which it reads one.
#define COLUMNS ${k.columns}
#define PIECES ${k.pieces}
## A band is so many stacks of WORK lines.
#define STACKS ${k.stacks}

// Resizes a band of lines, in one tile of their points.
kernel tiles()
{
    shared wide_t blended[${k.capacity}];
    const index_t band = divide(group_id, TILES), first_line = band * STACKS * WORK;
    const index_t left = (group_id - band * TILES) * TILE, last = min(left + TILE, ACROSS.written) - 1;
    const index_t first_point = TILES == 1 ? 0 : first_of(ACROSS, left);
    const index_t span = (TILES == 1 ? ACROSS.read : first_of(ACROSS, last) + taps_of(ACROSS, last) - first_point) * CHANNELS;

    for (index_t item = local_id; item < STACKS * WORK * PIECES; item += GROUP_SIZE) {
        const index_t row = divide(item, PIECES), piece = item - row * PIECES;
        const index_t out_line = min(first_line + row, LINES - 1), sheet = divide(out_line, DOWN.written);
        const index_t plane = divide(sheet, DEEP.written);
        const index_t at_z = sheet - plane * DEEP.written, at_y = out_line - sheet * DOWN.written;
        wide_t totals[WORK];
        <%common:each parts="WORK">totals[m] = 0;</%common:each>
        <%common:each_line>
            <%common:each parts="WORK">
                const index_t column = piece + m * PIECES;
                take(&totals[m], line_weight, column < span ? (wide_t)SOURCE[line + first_point * CHANNELS + column] : 0);
            </%common:each>
        </%common:each_line>
        <%common:each parts="WORK">blended[(row * WORK + m) * PIECES + piece] = totals[m];</%common:each>
    }
    barrier();

    for (index_t item = local_id; item < STACKS * COLUMNS; item += GROUP_SIZE) {
        const index_t stack = divide(item, COLUMNS), column = item - stack * COLUMNS;
        const index_t point = divide(column, CHANNELS), at_x = left + point;
        if (at_x <= last) {
            const index_t from = (first_of(ACROSS, at_x) - first_point - point) * CHANNELS + column;
            const index_t x_taps = taps_of(ACROSS, at_x);
            wide_t totals[WORK];
            <%common:each parts="WORK">totals[m] = 0;</%common:each>
            #pragma unroll 4
            for (index_t tap = 0; tap < x_taps; ++tap) {
                const wide_t weight = weight_of(ACROSS, at_x, tap);
                <%common:each parts="WORK">
                    take(&totals[m], weight, blended[(stack * WORK + m) * WORK * PIECES + from + tap * CHANNELS]);
                </%common:each>
            }
            <%common:each parts="WORK">
                const index_t out_line = first_line + stack * WORK + m;
                if (out_line < LINES) {
                    const index_t output = (out_line * ACROSS.written + left) * CHANNELS + column;
                    store_outputs(&out[output], totals[m], output, divide(divide(out_line, DOWN.written), DEEP.written));
                }
            </%common:each>
        }
    }
}
