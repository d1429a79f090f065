## What the kernels of a convolution share. README.md in ops/conv explains slices and phases.
#include "post_ops.mako"
#include "sums.mako"
#include "windows.mako"

#define TRANSPOSED ${k.p.is_transposed}
#define HAS_BIAS ${k.p.keys.bias}
#define HAS_LONG_SUMS ${k.p.has_long_sums}
#define BLOCK ${k.block}  // filters whose sums are made together

## The channels fall into GROUPS, each of which has INPUTS channels and FILTERS of its own.
#define SAMPLES ${k.p.batch}
#define GROUPS ${k.p.groups}
#define OWN_GROUP ${k.at["groups"]}
#define INPUTS ${k.p.inputs}
#define FILTERS ${k.p.filters}
#define FILTER_SIZE ${k.p.filter_size}
#define POINTS ${k.p.g.points}  // in a plane, which is one channel of one sample
#define WINDOWS ${k.p.g.windows}

## With CHANNELS_LAST, a plane's points and outputs lie these steps apart. Otherwise they are 1.
#define CHANNELS_LAST ${k.p.is_channels_last}
#define INPUT_STEP ${k.p.input_step}
#define OUTPUT_STEP ${k.p.output_step}

## An axis has a `size` in the input, `windows`, `taps`, a `stride`, a `dilation` and padding
## `before`. In a transposed convolution, these three axes are those of one phase.
#define Z_AXIS ${k.p.g.axes[0]}
#define Y_AXIS ${k.p.g.axes[1]}
#define X_AXIS ${k.p.g.axes[2]}
## These have the spec's own taps and strides. If it is transposed, `size` is the output's.
#define SPEC_Z ${k.p.axes[0]}
#define SPEC_Y ${k.p.axes[1]}
#define SPEC_X ${k.p.axes[2]}

## The output's place, and the `count` taps that it sums along each axis. Number `n` of them is tap
## `tap_at(n)`, and reads the point `at(n)`.
#define WINDOW_Z ${k.at["window_z"]}
#define WINDOW_Y ${k.at["window_y"]}
#define WINDOW_X ${k.at["window_x"]}
#define ALONG_Z ${k.along("z")}
#define ALONG_Y ${k.along("y")}
#define ALONG_X ${k.along("x")}
#define TAPS_ON ${k.p.taps_on}  // the same, given an axis and an output

## Sums one window for a block of filters, straight from global memory. It is window number
## `element`, counted over all blocks.
inline void sum_window(const index_t element)
{
    const index_t image = ${k.image_before("blocks")};
    const index_t first_filter = ${k.at["blocks"]} * BLOCK;
    wide_t sums[BLOCK] = {0};
    ## For each `channel`, `nz`, `ny` and `nx`.
    <%sums:over summation="${k.summation}" running="${['sums']}" shape="${[k.block]}">
        const index_t point_z = ALONG_Z.at(nz), point_y = ALONG_Y.at(ny), point_x = ALONG_X.at(nx);
        const index_t tz = ALONG_Z.tap_at(nz), ty = ALONG_Y.tap_at(ny), tx = ALONG_X.tap_at(nx);
        const wide_t value = input_at(plane_in(image, channel), point_z, point_y, point_x);
        #pragma unroll
        for (index_t m = 0; m < BLOCK; ++m) {
            const index_t filter = existing(first_filter + m, BLOCK);
            sums[m] += pinned(value) * weights[weight_offset(filter, channel, tz, ty, tx)];
        }
    </%sums:over>
    #pragma unroll
    for (index_t m = 0; m < BLOCK; ++m) {
        const index_t filter = first_filter + m;
        if (is_multiple(FILTERS, BLOCK) || filter < FILTERS) {
            const index_t output = BLOCK == 1
                ? element : output_offset(plane_out(image, filter), WINDOW_Z, WINDOW_Y, WINDOW_X);
            finish(&out[output], sums[m], output, channel_of(filter));
        }
    }
}

## Stores the sum for `output` at `to`, with the bias and the post-ops.
inline void finish(auto to, const wide_t sum, const index_t output, const index_t channel)
{
    store_result(to, HAS_BIAS ? sum + bias[channel] : sum, output, channel, 1);
}

## The same for a pack of neighbouring channels, whose sums start at `sums[first]`.
inline void finish_pack(typename P, auto sums, const index_t first, const index_t output, const index_t channel)
{
    P results;
    #pragma unroll
    for (int m = 0; m < lanes(P); ++m) {
        finish(&results.at[m], sums[first + m], output + m, channel + m);
    }
    store(&out[output], results);
}

## Whether a test is known to hold before the call.
inline bool surely(const bool test)
{
    return is_baked(test) && test;
}

## Which of `count` runs of `size` holds `n`.
inline index_t run_of(const index_t n, const index_t size, const index_t count)
{
    return surely(count == 1) ? 0 : divide(n, size);
}

## Where the block of `size` at `n` starts, if one that would pass the `end` is moved back.
inline index_t last_overlaps(const index_t n, const index_t size, const index_t end)
{
    return is_multiple(end, size) ? n : min(n, end - size);
}

## Filters

## The group's filter, or its last where a block runs past that.
inline index_t existing(const index_t filter, const index_t block)
{
    return is_multiple(FILTERS, block) ? filter : min(filter, FILTERS - 1);
}

## The output channel of one of the group's filters.
inline index_t channel_of(const index_t filter)
{
    return OWN_GROUP * FILTERS + filter;
}

## From one of the group's input channels to one of its filters.
inline index_t weight_offset(index_t filter, index_t channel, index_t tz, index_t ty, index_t tx)
{
    return TRANSPOSED
        ? tap_offset((OWN_GROUP * INPUTS + channel) * FILTERS + filter, tz, ty, tx)
        : channel_of(filter) * FILTER_SIZE + tap_offset(channel, tz, ty, tx);
}

inline index_t tap_offset(index_t plane, index_t tz, index_t ty, index_t tx)
{
    return ((plane * SPEC_Z.taps + tz) * SPEC_Y.taps + ty) * SPEC_X.taps + tx;
}

## Points and windows

inline index_t point_of(auto axis, const index_t window, const index_t tap)
{
    return window * axis.stride + tap * axis.dilation - axis.before;
}

## Whether a point is in the input. Its window may be past the last, unless it surely `exists`.
inline bool is_inside(auto axis, const index_t point, const bool exists)
{
    return (surely(axis.before == 0) || point >= 0)
        && ((exists && !axis.is_padded) || point < axis.size);
}

## The same, for a point that an output's ALONG_Z, ALONG_Y or ALONG_X gives.
inline bool has_point(auto axis, const index_t point)
{
    return TRANSPOSED ? point >= 0 && point < axis.size : is_inside(axis, point, true);
}

inline bool has_input(const index_t point_z, const index_t point_y, const index_t point_x)
{
    return has_point(Z_AXIS, point_z) && has_point(Y_AXIS, point_y) && has_point(X_AXIS, point_x);
}

## Zero in the padding.
inline wide_t input_at(index_t plane, index_t point_z, index_t point_y, index_t point_x)
{
    return has_input(point_z, point_y, point_x) ? x[input_offset(plane, point_z, point_y, point_x)] : 0;
}

## An image is a sample and a group, counted together, and a plane is known by its number. With
## CHANNELS_LAST, an image is only the sample, and a plane is known by its first offset.
inline index_t image_of(const index_t sample)
{
    return CHANNELS_LAST ? sample : sample * GROUPS + OWN_GROUP;
}

inline index_t plane_in(const index_t image, const index_t channel)
{
    return CHANNELS_LAST ? image * POINTS * INPUT_STEP + OWN_GROUP * INPUTS + channel : image * INPUTS + channel;
}

inline index_t plane_out(const index_t image, const index_t filter)
{
    return CHANNELS_LAST ? image * ${k.p.plane_outputs} * OUTPUT_STEP + channel_of(filter) : image * FILTERS + filter;
}

inline index_t input_offset(index_t plane, index_t depth, index_t row, index_t column)
{
    return CHANNELS_LAST ? plane + point_number(0, depth, row, column) * INPUT_STEP : point_number(plane, depth, row, column);
}

inline index_t output_offset(index_t plane, index_t depth, index_t row, index_t column)
{
    return CHANNELS_LAST ? plane + output_number(0, depth, row, column) * OUTPUT_STEP : output_number(plane, depth, row, column);
}

inline index_t point_number(index_t plane, index_t depth, index_t row, index_t column)
{
    return ((plane * Z_AXIS.size + depth) * Y_AXIS.size + row) * X_AXIS.size + column;
}

inline index_t output_number(index_t plane, index_t depth, index_t row, index_t column)
{
    return TRANSPOSED
        ? ((plane * SPEC_Z.size + depth) * SPEC_Y.size + row) * SPEC_X.size + column
        : ((plane * Z_AXIS.windows + depth) * Y_AXIS.windows + row) * X_AXIS.windows + column;
}

## Splits a window's number in the batch into its `sample`, `z`, `y` and `x`.
#define WINDOW_AT ${k.window_at}

## Tiles, which hold a STEP of slices at a time

#define TILE ${k.tile}
#define IMAGE ${k.image_before("window_z")}
#define DOWN ${k.p.lines}  // the y axis, as it is within a slice
#define SLICES ${k.slices}
#define SLICE_TAPS ${k.p.slice_taps}
#define STEP ${k.step}
## Splits a slice's number into its `channel`, its `nz` of ALONG_Z, and any tap `ty` of its own.
#define SLICE_AT ${k.slice_at}

## The tile's phase of y, and the `count` taps that land on its phases of y and x. Number `n` of
## them is tap `tap_at(n)`, and reads the point `at(n)` of its window.
#define LINE_PHASE ${k.at["line_phases"]}
#define DOWN_HITS ${k.hits[0]}
#define ACROSS_HITS ${k.hits[1]}

## Whether a phase reaches as far as this output of a transposed convolution.
inline bool has_output(auto axis, const index_t output)
{
    return is_multiple(axis.size, axis.stride) || output < axis.size;
}

## How many slices the step from `first` has: none, if no tap of z lands on the tile.
inline index_t slices_from(const index_t first)
{
    return (TRANSPOSED ? min(ALONG_Z.count, 1) : 1) * min(SLICES - first, STEP);
}

## The point of y at a line of a slice, in a tile whose first row of windows is `top`.
inline index_t point_of_line(const index_t top, const index_t line, const index_t ty)
{
    return ${k.p.slices_y}
        ? point_of(Y_AXIS, top + line, ty) : top * Y_AXIS.stride + line - Y_AXIS.before;
}
