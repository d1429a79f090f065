## From a point's coordinates to the cells that it reads: its corners. T is a value, or a vector.
##
## Padding moves the taps, and not the coordinates. That comes to the same for nearest and linear,
## and is what PyTorch and ONNX Runtime do for cubic.
#include "filters.mako"
#include "sums.mako"

#define DIMS ${k.p.dims}
#define TAPS ${k.p.taps}
#define CORNERS ${k.p.corners}
#define CHANNELS ${k.p.channels}
#define CELLS ${k.p.cells}
#define POINTS ${k.p.points}
#define WIDTH ${k.p.sizes["width"]}
#define HEIGHT ${k.p.sizes["height"]}
#define DEPTH ${k.p.sizes.get("depth", 1)}
#define IS_CHANNELS_LAST ${k.p.is_channels_last}
#define ALIGNS ${int(k.p.keys.align_corners)}
#define PADS_WITH_ZEROS ${k.p.keys.padding_mode == "zeros"}
#define REFLECTS ${k.p.keys.padding_mode == "reflection"}
#define CUBIC_A -0.75
## A corner has one factor, its weight; or that weight's slope along each axis.
#define FACTORS (${k.has_slopes} ? DIMS : 1)

## The offset of an element in an image of `places` cells or points.
inline index_t element_at(const index_t places, const index_t sample, const index_t channel, const index_t place)
{
    return IS_CHANNELS_LAST ? (sample * places + place) * CHANNELS + channel : (sample * CHANNELS + channel) * places + place;
}

## Runs its body for each `corner`, with its `cell` and its `factors`. Those of a cell outside are 0.
<%def name="each_corner(kind)">
    like(${kind}, index_t) taps[DIMS][TAPS];
    ${kind} tap_weights[DIMS][TAPS], tap_slopes[DIMS][TAPS];
    #pragma unroll
    for (int axis = 0; axis < DIMS; ++axis) {
        const index_t size = axis == 0 ? WIDTH : DIMS == 2 || axis == 1 ? HEIGHT : DEPTH;
        find_taps(coordinates[axis], size);
    }
    #pragma unroll min(CORNERS, 16)
    for (int corner = 0; corner < CORNERS; ++corner) {
        const int across = corner % TAPS, down = corner / TAPS % TAPS, deep = corner / (TAPS * TAPS);
        const auto cell = (DIMS == 3 ? taps[2][deep] * HEIGHT + taps[1][down] : taps[1][down]) * WIDTH + taps[0][across];
        ${kind} factors[FACTORS];
        #pragma unroll
        for (int axis = 0; axis < FACTORS; ++axis) {
            factors[axis] = factor_along(0, across) * factor_along(1, down) * (DIMS == 3 ? factor_along(2, deep) : 1);
        }
        ${caller.body()}
    }
</%def>

inline auto factor_along(constexpr int own, const int tap)
{
    return ${k.has_slopes} && axis == own ? tap_slopes[own][tap] : tap_weights[own][tap];
}

## Fills one axis's part of `taps`, `tap_weights` and `tap_slopes`. Every tap lies inside the image.
inline void find_taps(const T coordinate, const index_t size)
{
    const wide_t half_size = (wide_t)(size - ALIGNS) / 2;
    const T scaled = rounded_product(pinned(coordinate + 1), (T)pinned(half_size));
    const T place = finite_place(ALIGNS ? scaled : pinned(scaled - 0.5));
    const T whole = TAPS == 1 ? rint(place) : floor(place), fraction = place - whole;
    const auto first_tap = TAPS == 4 ? near_image(whole, size) - 1 : near_image(whole, size);
    #pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) {
        const auto own = first_tap + tap;
        taps[axis][tap] = max(min(REFLECTS ? reflected(own, size) : own, size - 1), 0);
        const T near = tap < TAPS / 2 ? fraction : 1 - fraction;  // to the nearest cell on that side
        const T weight = tap_weight(tap), slope = tap_slope(tap) * (tap < TAPS / 2 ? half_size : -half_size);
        const auto is_inside = own >= 0 && own < size;
        tap_weights[axis][tap] = !PADS_WITH_ZEROS || is_inside ? weight : 0;
        tap_slopes[axis][tap] = !PADS_WITH_ZEROS || is_inside ? slope : 0;
    }
    if (${k.has_slopes} && TAPS == 2 && !PADS_WITH_ZEROS) {
        // Just on a cell, the slope is PyTorch's: that to the image's next cell, or 0 at an edge.
        const auto own = taps[axis][0], turn = own == 0 || own == size - 1 ? 0 : taps[axis][1] - own;
        tap_slopes[axis][1] *= fraction == 0 ? (T)turn : 1;
        tap_slopes[axis][0] = -tap_slopes[axis][1];
        taps[axis][1] = fraction == 0 && turn < 0 ? own + 1 : taps[axis][1];
    }
}

// NaN counts as far before the image.
T finite_place(const T place)
{
    const wide_t far = 1e18;
    return place != place || place < -far ? -far : place < far ? place : far;
}

// A cell that is near enough to the image to be an offset, and is padded just as `whole` is.
like(T, index_t) near_image(T whole, const index_t size)
{
    if (REFLECTS) {
        const wide_t period = max(2 * (size - ALIGNS), 1);
        whole -= period * floor((whole + 0.5) * (1 / period));
    }
    const wide_t least = -4, greatest = 2 * size + 4;
    return (like(T, index_t))(whole > least ? (whole < greatest ? whole : greatest) : least);
}

// For a cell from -1 to just past the first mirror image.
I reflected(I cell, const index_t size)
{
    const index_t period = 2 * (size - ALIGNS);
    cell = cell < 0 ? ALIGNS - 1 - cell : cell >= period ? cell - period : cell;
    return cell >= size ? period + ALIGNS - 1 - cell : cell;
}

inline auto tap_weight(const int tap)
{
    return TAPS == 1 ? (typeof(near))1 : TAPS == 2 ? (tap == 0 ? 1 - fraction : fraction)
        : tap == 0 || tap == 3 ? cubic_far(near + 1, CUBIC_A) : cubic_near(near, CUBIC_A);
}

## Of that weight, as the distance grows.
inline auto tap_slope(const int tap)
{
    return TAPS == 1 ? (typeof(near))0 : TAPS == 2 ? (typeof(near))-1
        : tap == 0 || tap == 3 ? CUBIC_A * (near - 1) * (3 * near - 1) : (3 * (CUBIC_A + 2) * near - 2 * (CUBIC_A + 3)) * near;
}

## A cell that does not count may hold anything.
inline T weighed(auto factor, const T value)
{
    return PADS_WITH_ZEROS ? factor * (factor != 0 ? value : 0) : factor * value;
}

inline void add_channels(T *total, T *carry, const T term)
{
    if (${k.p.has_many_channels}) {
        add_with_carry(total, carry, term);
    } else {
        *total += term;
    }
}
