## Resizes in two steps. A group first blends the lines that each of its own lines reads, into shared
## memory, and then resizes those along their length. Both steps touch global memory in order.
#include "resize/common.mako"

#define TILE ${k.tile}
#define TILES ${k.tiles}
## The columns that a tile writes in each line.
#define COLUMNS ${k.columns}
## It reads a line in PIECES of LOADS packs, which make PITCH columns.
#define PIECES ${k.pieces}
#define LOADS ${k.loads}
#define PACK lanes(pack_t)
#define PITCH ${k.pitch}
## A band is so many stacks of WORK lines.
#define STACKS ${k.stacks}

// Resizes a band of lines, in one tile of their points.
kernel tiles()
{
    shared wide_t blended[${k.capacity}];
    const index_t band = divide(group_id, TILES), first_line = band * STACKS * WORK;
    const index_t left = (group_id - band * TILES) * TILE, last = min(left + TILE, ACROSS.written) - 1;
    const index_t first_column = TILES == 1 ? 0 : readable(ACROSS, first_of(ACROSS, left)) * CHANNELS / PACK * PACK;

    for (index_t item = local_id; item < STACKS * WORK * PIECES; item += GROUP_SIZE) {
        const index_t row = divide(item, PIECES), piece = item - row * PIECES;
        blend_lines(row, piece);
    }
    barrier();

    for (index_t item = local_id; item < STACKS * COLUMNS; item += GROUP_SIZE) {
        const index_t stack = divide(item, COLUMNS), column = item - stack * COLUMNS;
        const index_t point = divide(column, CHANNELS), at_x = left + point;
        if (is_multiple(ACROSS.written, TILE) || at_x <= last) {
            resize_column(stack, column, column - point * CHANNELS);
        }
    }
}

## The functions below use the kernel's variables.

## Past the end of a line it reads the last pack again, so that no load needs a branch.
inline void blend_lines(const index_t row, const index_t piece)
{
    const index_t out_line = min(first_line + row, LINES - 1), sheet = divide(out_line, DOWN.written);
    const index_t plane = divide(sheet, DEEP.written);
    const index_t at_z = sheet - plane * DEEP.written, at_y = out_line - sheet * DOWN.written;
    wide_t totals[LOADS * PACK];
    <%common:each parts="LOADS * PACK">totals[m] = 0;</%common:each>
    <%common:each_line>
        #pragma unroll
        for (int n = 0; n < LOADS; ++n) {
            const index_t column = min(first_column + (piece + n * PIECES) * PACK, ACROSS.read * CHANNELS - PACK);
            const pack_t values = load(pack_t, &SOURCE[line + column]);
            <%common:each parts="PACK">take(&totals[n * PACK + m], line_weight, (wide_t)values.at[m], is_line);</%common:each>
        }
    </%common:each_line>
    <%common:each parts="LOADS * PACK">
        blended[row * PITCH + (LOADS == 1 ? piece * PACK + m : (piece + m / PACK * PIECES) * PACK + m % PACK)] = totals[m];
    </%common:each>
}

inline void resize_column(const index_t stack, const index_t column, const index_t channel)
{
    wide_t totals[WORK];
    <%common:each parts="WORK">totals[m] = 0;</%common:each>
    <%common:each_tap axis="${k.p.x}" point="at_x">
        const index_t from = stack * WORK * PITCH + place_x * CHANNELS + channel - first_column;
        <%common:each parts="WORK">take(&totals[m], weight_x, blended[from + m * PITCH], is_tap_x);</%common:each>
    </%common:each_tap>
    <%common:each parts="WORK">
        const index_t out_line = first_line + stack * WORK + m;
        if (out_line < LINES) {
            const index_t output = (out_line * ACROSS.written + left) * CHANNELS + column;
            store_outputs(&out[output], totals[m], output, divide(divide(out_line, DOWN.written), DEEP.written));
        }
    </%common:each>
}
