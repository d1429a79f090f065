## Resizes LANES lines at once, by turning them so that a vector holds one column of them all. Any
## ratio and any number of taps then take whole vectors, with no gathers.
##
## Resized lines wait in a ring. Lines are blended with each other either as they are read, or else
## as they leave the ring: whichever leaves fewer to resize.
#include "cpu.mako"
#include "resize/common.mako"
#include "squares.mako"

#define BLENDS_LAST ${k.blends_last}
## The lines that pass through the ring, in one sheet and in all.
#define RING_HEIGHT (BLENDS_LAST ? DOWN.read : DOWN.written)
#define RING_LINES (${k.p.planes} * DEEP.written * RING_HEIGHT)
#define RING ${k.ring}
#define BAND ${k.band}
#define TILE ${k.tile}
#define TILES ${k.tiles}
#define VECTORS ${k.vectors}
#define STRIP (VECTORS * LANES)

// Resizes a band of lines, in one tile of their points.
kernel lines()
{
    aligned wide_t ring[RING][${k.written_room}];
    <%cpu:staged_tasks>
        const index_t first_line = task / TILES * BAND, left = task % TILES * TILE;
        const index_t end_line = min(first_line + BAND, LINES);
        const index_t points = min(TILE, ACROSS.written - left), columns = points * CHANNELS;
        index_t sheet = first_line / DOWN.written, at_y = first_line % DOWN.written;
        index_t made = first_in_ring() / LANES * LANES;
        for (index_t out_line = first_line; out_line < end_line; ++out_line) {
            const index_t first = first_in_ring(), taps = BLENDS_LAST ? taps_of(DOWN, at_y) : 1;
            for (; made < first + taps; made += LANES) {
                resize_lines(made);
            }
            write_line((out_line * ACROSS.written + left) * CHANNELS);
            ++at_y;
            if (at_y == DOWN.written) {
                at_y = 0;
                ++sheet;
            }
        }
    </%cpu:staged_tasks>
}

## The functions below use the kernel's variables.

inline index_t first_in_ring()
{
    return sheet * RING_HEIGHT + (BLENDS_LAST ? first_of(DOWN, at_y) : at_y);
}

## Puts LANES lines in the ring.
inline void resize_lines(const index_t first_line)
{
    const index_t first_point = first_of(ACROSS, left), last = left + points - 1;
    const index_t span = (first_of(ACROSS, last) + taps_of(ACROSS, last) - first_point) * CHANNELS;
    aligned wide_t rows[LANES][${k.read_room}], turned[${k.read_room}][LANES], resized[${k.written_room}][LANES];
    index_t last_line;
    for (int n = 0; n < LANES; ++n) {
        read_line(rows[n], min(first_line + n, RING_LINES - 1), first_point * CHANNELS, span);
    }
    for (index_t column = 0; column < span; column += LANES) {
        vector_t square[LANES];
        <%common:each parts="${k.lanes}">square[m] = load(vector_t, &rows[m][column]);</%common:each>
        transpose(square);
        <%common:each parts="${k.lanes}">store(turned[column + m], square[m]);</%common:each>
    }
    // The lines that are read next are fetched meanwhile.
    const int line_elements = 64 / sizeof(SOURCE[0]);
    const index_t pitch = ACROSS.read * CHANNELS, fetches = ceil_div(${k.lines_ahead} * ceil_div(span, line_elements), points);
    index_t next_line = last_line + first_point * CHANNELS + pitch, fetched = 0;
    for (index_t point = 0; point < points; ++point) {
        for (index_t n = 0; n < fetches && next_line < ${k.p.source.count} - span; ++n) {
            prefetch_far(&SOURCE[next_line + fetched]);
            fetched += line_elements;
            if (fetched >= span) {
                fetched = 0;
                next_line += pitch;
            }
        }
        const index_t at_x = left + point, from = (first_of(ACROSS, at_x) - first_point) * CHANNELS;
        const index_t x_taps = taps_of(ACROSS, at_x);
        for (index_t channel = 0; channel < CHANNELS; ++channel) {
            vector_t total = 0;
            #pragma unroll 1
            for (index_t tap = 0; tap < x_taps; ++tap) {
                take(&total, weight_of(ACROSS, at_x, tap), load(vector_t, turned[from + tap * CHANNELS + channel]), true);
            }
            store(resized[point * CHANNELS + channel], total);
        }
    }
    for (index_t column = 0; column < columns; column += LANES) {
        vector_t square[LANES];
        <%common:each parts="${k.lanes}">square[m] = load(vector_t, resized[column + m]);</%common:each>
        transpose(square);
        <%common:each parts="${k.lanes}">store(&ring[first_line % RING + m][column], square[m]);</%common:each>
    }
}

## Blends the `span` columns from `start` that make one line of the ring.
inline void read_line(wide_t *row, const index_t ring_line, const index_t start, const index_t span)
{
    const index_t own_sheet = ring_line / RING_HEIGHT, at_y = ring_line % RING_HEIGHT;
    const index_t plane = own_sheet / DEEP.written, at_z = own_sheet % DEEP.written;
    // A vector may run on into the next line, but not out of the tensor.
    const index_t last_y = BLENDS_LAST ? at_y : first_of(DOWN, at_y) + taps_of(DOWN, at_y) - 1;
    last_line = line_at(plane, first_of(DEEP, at_z) + taps_of(DEEP, at_z) - 1, last_y);
    const index_t readable = min(span + LANES - 1, ${k.p.source.count} - last_line - start);
    index_t column = 0;
    for (; column + STRIP <= readable; column += STRIP) {
        read_columns(vector_t, VECTORS);
    }
    for (; column + LANES <= readable; column += LANES) {
        read_columns(vector_t, 1);
    }
    for (; column < span; ++column) {
        read_columns(wide_t, 1);
    }
}

inline void read_columns(typename T, constexpr int count)
{
    T totals[count];
    <%common:each parts="count">totals[m] = 0;</%common:each>
    <%common:each_line down="${k.down_first}">
        <%common:each parts="count">
            take(&totals[m], line_weight, load(T, &SOURCE[line + start + column + m * LANES]), true);
        </%common:each>
    </%common:each_line>
    <%common:each parts="count">store(&row[column + m * LANES], totals[m]);</%common:each>
}

inline void write_line(const index_t start)
{
    // Vectors overrun a line, which does no harm where this task writes the next one.
    if (!${k.streaming} && TILES == 1 && (end_line - out_line - 1) * columns >= STRIP) {
        blend_line(&out[start]);
    } else {
        make_room(start, columns + STRIP);
        blend_line(&staged[filled]);
        filled += columns;
        if (TILES > 1 || out_line + 1 == end_line) {
            write_out(&out[staged_from], staged, filled);
            filled = 0;
        }
    }
}

inline void blend_line(auto to)
{
    for (index_t column = 0; column < columns; column += STRIP) {
        vector_t totals[VECTORS];
        <%common:each parts="VECTORS">totals[m] = 0;</%common:each>
        for (index_t tap = 0; tap < taps; ++tap) {
            const wide_t weight = BLENDS_LAST ? weight_of(DOWN, at_y, tap) : 1;
            <%common:each parts="VECTORS">
                take(&totals[m], weight, load(vector_t, &ring[(first + tap) & (RING - 1)][column + m * LANES]), true);
            </%common:each>
        }
        <%common:each parts="VECTORS">
            put_vector(&to[column + m * LANES], totals[m], start + column + m * LANES);
        </%common:each>
    }
}

## A vector that overruns the output must not read a post-op's operand there.
inline void put_vector(auto to, const vector_t values, const index_t output)
{
    const index_t plane = sheet / DEEP.written;
    if (!${k.p.post_ops.reads_every_output} || output + LANES <= ${k.p.out.count}) {
        store_outputs(to, values, output, plane);
    } else {
        wide_t singles[LANES];
        store(singles, values);
        for (index_t n = 0; n < ${k.p.out.count} - output; ++n) {
            store_outputs(&to[n], singles[n], output + n, plane);
        }
    }
}
