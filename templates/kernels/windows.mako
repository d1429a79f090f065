## Windows, for col2im, pooling and convolution.
#include "sums.mako"

## The spatial axes z, y and x. One that a problem lacks has one point, one window and one tap.
## Each has a `size` in points, and `windows`. Tap `t` of window `w` is at the point
## `w * stride + t * dilation - before`, so a window's `taps` span an `extent` of points.
#define DEEP ${k.p.g.zyx[0]}
#define DOWN ${k.p.g.zyx[1]}
#define ACROSS ${k.p.g.zyx[2]}

## The input's plane in hand, and how many points and windows each has.
#define PLANE ${k.plane}
#define POINTS ${k.p.g.points}
#define WINDOWS ${k.p.g.windows}

## A point's number in its plane.
inline index_t point_at(const index_t z, const index_t y, const index_t x)
{
    return (z * DOWN.size + y) * ACROSS.size + x;
}

## A window's number in its plane.
inline index_t window_at(const index_t z, const index_t y, const index_t x)
{
    return (z * DOWN.windows + y) * ACROSS.windows + x;
}

## Along one axis, the point under a window's tap.
inline index_t tap_point(auto axis, const index_t window, const index_t tap)
{
    return window * axis.stride - axis.before + tap * axis.dilation;
}

## Whether such a point is in the input. With no padding it is, if its window surely exists.
inline bool is_inside(auto axis, const index_t point, constexpr bool window_exists)
{
    return (!axis.pads_start || point >= 0) && ((window_exists && !axis.is_padded) || point < axis.size);
}

## Runs its body in a Nest's loops. Their counts are baked where the C constant `is_interior` holds.
<%def name="each(nest, is_interior)">
    if (${is_interior}) {
        <%sums:nest loops="${nest.interior_loops}">${caller.body()}</%sums:nest>
    } else {
        <%sums:nest loops="${nest.loops}">${caller.body()}</%sums:nest>
    }
</%def>

// The first tap that lands on a padded coordinate, or `taps` if none does. Stride and dilation share
// the factor `common`; without it they are `period`, and the number that `inverse` undoes modulo that.
index_t first_tap(const index_t padded, const index_t common, const index_t period, index_t inverse, const index_t taps)
{
    if (padded % common != 0) {
        return taps;
    }
    // Multiplies by doubling, which cannot overflow.
    index_t tap = 0;
    for (index_t term = padded / common % period; inverse > 0; inverse >>= 1) {
        tap = inverse & 1 ? (tap + term) % period : tap;
        term = term * 2 % period;
    }
    return min(tap, taps);
}
