## Applying the tables of resize/tables.mako. An axis is `read` points long in SOURCE, and `written`
## in `out`. A sheet is the lines at one depth of one plane.
#include "post_ops.mako"
#include "sums.mako"

#define SOURCE ${k.p.buffers[0]}
#define DEEP ${k.p.z}
#define DOWN ${k.p.y}
#define ACROSS ${k.p.x}
#define CHANNELS ${k.p.channels}
#define LINES ${k.p.lines}
## Whether each output is just one input.
#define PICKS ${k.p.picks}

## Where a written point's run of taps starts, and how long it is.
inline index_t first_of(constexpr auto axis, const index_t point)
{
    return axis.is_kept ? point : runs[(axis.first_entry + point) * 2];
}

inline index_t taps_of(constexpr auto axis, const index_t point)
{
    return axis.is_kept || PICKS ? 1 : runs[(axis.first_entry + point) * 2 + 1] - first_of(axis, point);
}

inline wide_t weight_of(constexpr auto axis, const index_t point, const index_t tap)
{
    return axis.is_kept || !${k.p.has_weights} ? 1 : weights[axis.first_weight + point * axis.taps + tap];
}

## The offset of a line of SOURCE.
inline index_t line_at(const index_t plane, const index_t at_z, const index_t at_y)
{
    return ((plane * DEEP.read + at_z) * DOWN.read + at_y) * ACROSS.read * CHANNELS;
}

inline void take(T *total, const wide_t weight, const T value)
{
    *total = PICKS ? value : *total + weight * value;
}

## Stores the outputs from the offset `output`, which are of the given plane.
inline void store_outputs(auto to, const T values, const index_t output, const index_t plane)
{
    if (!is_float(out[0])) {
        store(to, rint(values > 0 ? (values < 255 ? values : 255) : 0));
    } else if (${k.p.keys.layout == "nhwc"}) {
        store_plane_result(to, values, output);
    } else {
        store_result(to, values, output, plane % ${k.p.post_ops.channel_count}, 0);
    }
}

## Runs its body for each line that an output at `at_z` and `at_y` reads. It is at `line`, with `line_weight`.
<%def name="each_line(y_is_kept=False)">
    const index_t first_z = first_of(DEEP, at_z), z_taps = taps_of(DEEP, at_z);
    const index_t first_y = ${y_is_kept} ? at_y : first_of(DOWN, at_y), y_taps = ${y_is_kept} ? 1 : taps_of(DOWN, at_y);
    for (index_t z_tap = 0; z_tap < z_taps; ++z_tap) {
        #pragma unroll ON_CPU ? 0 : 4
        for (index_t y_tap = 0; y_tap < y_taps; ++y_tap) {
            const index_t line = line_at(plane, first_z + z_tap, first_y + y_tap);
            const wide_t line_weight = weight_of(DEEP, at_z, z_tap) * (${y_is_kept} ? 1 : weight_of(DOWN, at_y, y_tap));
            ${caller.body()}
        }
    }
</%def>

## Sets `totals` to the outputs at one point. Its body loads part `m` of the channels at `from`.
<%def name="blend_box(kind, parts)">
    ${kind} totals[${parts}], carry = 0;
    <%self:each parts="${parts}">totals[m] = 0;</%self:each>
    const index_t first_x = first_of(ACROSS, at_x), x_taps = taps_of(ACROSS, at_x);
    <% read = caller.body %>
    <%self:each_line>
        ${kind} sums[${parts}], sum_carry = 0;
        <%self:each parts="${parts}">sums[m] = 0;</%self:each>
        #pragma unroll ON_CPU ? 0 : 4
        for (index_t x_tap = 0; x_tap < x_taps; ++x_tap) {
            const index_t from = line + (first_x + x_tap) * CHANNELS;
            const wide_t weight = weight_of(ACROSS, at_x, x_tap);
            ${kind} values[${parts}];
            ${read()}
            <%self:each parts="${parts}">take_carrying(&sums[m], &sum_carry, weight, values[m]);</%self:each>
        }
        <%self:each parts="${parts}">take_carrying(&totals[m], &carry, line_weight, sums[m]);</%self:each>
    </%self:each_line>
</%def>

## Only kernels that have one part carry.
inline void take_carrying(T *total, T *carry, const wide_t weight, const T value)
{
    if (${k.carries}) {
        add_with_carry(total, carry, weight * value);
    } else {
        take(total, weight, value);
    }
}

<%def name="each(parts)">
    #pragma unroll
    for (int m = 0; m < ${parts}; ++m) {
        ${caller.body()}
    }
</%def>
