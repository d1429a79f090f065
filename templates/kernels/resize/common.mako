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

## In a gradient, an empty run may start just past the end.
inline index_t readable(constexpr auto axis, const index_t place)
{
    return ${k.p.is_gradient} && !axis.is_kept ? min(place, axis.read - 1) : place;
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

inline void take(T *total, const wide_t weight, const T value, const bool counts)
{
    *total = PICKS ? value : counts ? *total + weight * value : *total;
}

## Stores the outputs from the offset `output`, which are of the given plane.
inline void store_outputs(auto to, const T values, const index_t output, const index_t plane)
{
    if (${k.p.moves}) {
        store(to, values);
    } else if (!is_float(out[0])) {
        store(to, rint(values > 0 ? (values < 255 ? values : 255) : 0));
    } else if (${k.p.keys.layout == "nhwc"}) {
        store_plane_result(to, values, output);
    } else {
        store_result(to, values, output, plane % ${k.p.post_ops.channel_count}, 0);
    }
}

## Runs its body for each of a point's taps, with its `place` and `weight`, which are named for the axis.
## A GPU takes a few taps with no branch, so that their loads are in flight together: it repeats the
## last one, and `is_tap` is false for the repeats.
<%def name="each_tap(axis, point)">
<% name, fixed = axis.name, k.fixed_taps(axis) %>
    const index_t first_${name} = first_of(${axis}, ${point}), taps_${name} = taps_of(${axis}, ${point});
    #pragma unroll ${fixed or k.taps_in_flight}
    for (index_t turn_${name} = 0; turn_${name} < (${fixed > 0} ? ${fixed} : taps_${name}); ++turn_${name}) {
        const bool is_tap_${name} = ${fixed == 0} || (turn_${name} == 0 && !${k.p.is_gradient}) || turn_${name} < taps_${name};
        const index_t tap = is_tap_${name} ? turn_${name} : 0;
        const index_t place_${name} = ${fixed > 0} ? readable(${axis}, first_${name} + tap) : first_${name} + tap;
        const wide_t weight_${name} = weight_of(${axis}, ${point}, tap);
        ${caller.body()}
    }
</%def>

## Runs its body for each line that an output at `at_z` and `at_y` reads. It is at `line`, with `line_weight`.
<%def name="each_line(down=None)">
    <%self:each_tap axis="${k.p.z}" point="at_z">
        <%self:each_tap axis="${down or k.p.y}" point="at_y">
            const index_t line = line_at(plane, place_z, place_y);
            const wide_t line_weight = DEEP.is_kept ? weight_y : weight_z * weight_y;
            const bool is_line = is_tap_z && is_tap_y;
            ${caller.body()}
        </%self:each_tap>
    </%self:each_tap>
</%def>

## Sets `totals` to the outputs at one point. Its body loads the `values` of the point at `from`.
<%def name="blend_box(kind, parts)">
    ${kind} totals[${parts}], carry = 0;
    <%self:each parts="${parts}">totals[m] = 0;</%self:each>
    <%self:each_line>
        ${kind} sums[${parts}], sum_carry = 0;
        <%self:each parts="${parts}">sums[m] = 0;</%self:each>
        <%self:each_tap axis="${k.p.x}" point="at_x">
            const index_t from = line + place_x * CHANNELS;
            ${kind} values[${parts}];
            ${caller.body()}
            <%self:each parts="${parts}">take_carrying(&sums[m], &sum_carry, weight_x, values[m], is_tap_x);</%self:each>
        </%self:each_tap>
        <%self:each parts="${parts}">take_carrying(&totals[m], &carry, line_weight, sums[m], is_line);</%self:each>
    </%self:each_line>
</%def>

## Only kernels that have one part carry.
inline void take_carrying(T *total, T *carry, const wide_t weight, const T value, const bool counts)
{
    if (${k.carries}) {
        add_with_carry(total, carry, counts ? weight * value : 0);
    } else {
        take(total, weight, value, counts);
    }
}

<%def name="each(parts)">
    #pragma unroll
    for (int m = 0; m < ${parts}; ++m) {
        ${caller.body()}
    }
</%def>
