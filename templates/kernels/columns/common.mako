## The `image` is planes x POINTS. The `columns` are planes x TAPS x WINDOWS, or as patches
## samples x WINDOWS x CHANNELS x TAPS.
#include "sums.mako"
#include "windows.mako"

#define CHANNELS ${k.p.channels}
#define TAPS ${k.p.g.taps}
#define PATCH_SIZE ${k.p.patch_size}

## The offset of a tap's z, y and x, of a window's z, y and x.
#define IN_COLUMNS ${k.in_columns}

## Sums the taps that hit one point. Away from the borders, the loops' counts are baked.
inline void fold_point(const index_t point)
{
<% source = k.in_columns(*k.hits.taps, *k.hits.places) %>
    wide_t sum = 0;
    if (${k.hits.is_interior}) {
        <%sums:over summation="${k.p.summation(k.hits.interior_loops)}" running="${['sum']}">
            sum += columns[${source}];
        </%sums:over>
    } else {
        <%sums:over summation="${k.p.summation(k.hits.loops)}" running="${['sum']}">
            sum += columns[${source}];
        </%sums:over>
    }
    image[point] = sum;
}
