## The column of a Columnar kernel: HEIGHT outputs, one below another, in `row`s from TOP.
## It reads LINES lines of its source, each of which several rows may take in.
#include "windows.mako"

#define HEIGHT ${k.height}
#define LINES ${len(k.lines(k.height))}
#define BAND ${k.at["bands"]}
#define TOP ${k.top}

## Whether the last column, too, has all of its rows.
#define FILLS_COLUMNS is_multiple(${k.extent_of(k.p.g.zyx[1])}, HEIGHT)

inline bool has_row(const int row)
{
    return FILLS_COLUMNS || TOP + row < ${k.extent_of(k.p.g.zyx[1])};
}

## Whether a window has a tap `gap` lines below its first. It is asked of unrolled loops'
## counters, so the compiler settles it.
inline bool has_tap_at(auto gap)
{
    return gap >= 0 && gap < DOWN.extent && gap % DOWN.dilation == 0;
}

## The rest is for columns of points, whose lines are lines of windows.

## HIT(axis, point, n) is the `n`th of the `axis.most_hits` windows that may hold a point: its
## number `window`, the `tap` that lands there, and whether it `exists`.
#define HIT ${k.hit}

## The first line, counted from the window that would start at TOP if there were no padding.
#define FIRST_LINE ${k.lines(k.height).start}

inline index_t window_of_line(const int line)
{
    return BAND * (HEIGHT / DOWN.stride) + FIRST_LINE + line;
}

inline bool has_line(const index_t window_y)
{
    return (FIRST_LINE >= 0 || window_y >= 0) && window_y < DOWN.windows;
}

## How far a row lies below the first tap of a line's windows.
inline auto gap_to(const int row, const int line)
{
    return row - line * DOWN.stride + DOWN.before - FIRST_LINE * DOWN.stride;
}
