## col2im and im2col on a GPU.
#include "gpu.mako"
#include "masked.mako"
#include "stacks.mako"
#include "sums.mako"
#include "columns/common.mako"

// Sums the taps that hit one point${f" of {k.stacks.layers} planes" if k.stacks.layers > 1 else ""}.
kernel fold_points()
{
    <%gpu:elements>
        wide_t sums[LAYERS] = {0};
        <%sums:over summation="${k.summation}" running="${['sums']}" shape="${[k.stacks.layers]}">
            <%stacks:each>
                sums[layer] += columns[${k.in_columns(*k.hits.taps, *k.hits.places)}];
            </%stacks:each>
        </%sums:over>
        const index_t point = i - ${k.at["stacks"]} * POINTS;
        <%stacks:each_own>
            image[LAYERS == 1 ? i : PLANE * POINTS + point] = sums[layer];
        </%stacks:each_own>
    </%gpu:elements>
}

// Sums the taps that hit a column of ${k.height} points. Those with no window are masked.
kernel fold_columns()
{
    <%gpu:elements>
        const index_t z = ${k.at["z"]}, x = ${k.at["x"]};
        wide_t sums[HEIGHT] = {0};
        #pragma unroll
        for (index_t nz = 0; nz < DEEP.most_hits; ++nz) {
            const auto deep = HIT(DEEP, z, nz);
            #pragma unroll
            for (int line = 0; line < LINES; ++line) {
                const index_t window_y = window_of_line(line);
                #pragma unroll
                for (index_t nx = 0; nx < ACROSS.most_hits; ++nx) {
                    const auto across = HIT(ACROSS, x, nx);
                    const bool exists = deep.exists && has_line(window_y) && across.exists;
                    #pragma unroll
                    for (int row = 0; row < HEIGHT; ++row) {
                        const index_t gap = gap_to(row, line), tap_y = gap / DOWN.dilation;
                        if (has_tap_at(gap)) {
                            sums[row] += exists
                                ? columns[IN_COLUMNS(deep.tap, tap_y, across.tap, deep.window, window_y, across.window)]
                                : 0;
                        }
                    }
                }
            }
        }
        #pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            if (has_row(row)) {
                image[PLANE * POINTS + point_at(z, TOP + row, x)] = sums[row];
            }
        }
    </%gpu:elements>
}

## A group's square is SIDE strides by SIDE phases of one row, of which a thread has TURNS points.
#define SIDE ${k.side}
#define TURNS SIDE * SIDE / GROUP_SIZE

// Sums points a stride apart, which read adjacent windows, and turns them to write in order.
kernel fold_phases()
{
<% each_hit, exists, source = k.hits_of("x") %>
    shared wide_t square[SIDE][SIDE + 1];  // padded against bank conflicts
    const index_t task = group_id;
    const int thread = local_id;
    const int along = thread % SIDE;
    const index_t first_stride = ${k.at["spans"]} * SIDE, first_phase = ${k.at["phase_runs"]} * SIDE;
    wide_t sums[TURNS] = {0};
    #pragma unroll
    for (int n = 0; n < TURNS; ++n) {
        const int down = thread / SIDE + n * (GROUP_SIZE / SIDE);
        const index_t x = (first_stride + along) * ACROSS.stride + first_phase + down;
        wide_t sum = 0;
        <%sums:over summation="${k.p.summation(each_hit)}" running="${['sum']}">
            sum += ${exists} ? columns[${source}] : 0;
        </%sums:over>
        sums[n] = sum;
    }
    #pragma unroll
    for (int n = 0; n < TURNS; ++n) {
        square[along][thread / SIDE + n * (GROUP_SIZE / SIDE)] = sums[n];
    }
    barrier();
    #pragma unroll
    for (int n = 0; n < TURNS; ++n) {
        const int down = thread / SIDE + n * (GROUP_SIZE / SIDE);
        const index_t phase = first_phase + along, x = (first_stride + down) * ACROSS.stride + phase;
        if ((is_multiple(ACROSS.stride, SIDE) || phase < ACROSS.stride) && x < ACROSS.size) {
            image[PLANE * POINTS + point_at(${k.at["z"]}, ${k.at["y"]}, x)] = square[down][along];
        }
    }
}

## A thread takes STEPS taps. TAP(step) has one's `z`, `y` and `x`, and whether it `exists`.
#define STEPS ${k.steps}
#define TAP ${k.tap}

// Copies ${k.steps} neighbouring taps of one window, which are all read before any is written.
kernel unfold()
{
    <%gpu:elements>
        const index_t window_z = ${k.at["window_z"]}, window_y = ${k.at["window_y"]};
        const index_t window_x = ${k.at["window_x"]};
        typeof(image[0]) values[STEPS];
        #pragma unroll
        for (index_t step = 0; step < STEPS; ++step) {
            const auto tap = TAP(step);
            const index_t z = tap_point(DEEP, window_z, tap.z), y = tap_point(DOWN, window_y, tap.y);
            const index_t x = tap_point(ACROSS, window_x, tap.x);
            const bool exists = tap.exists && is_inside(DEEP, z, true) && is_inside(DOWN, y, true)
                && is_inside(ACROSS, x, true);
            values[step] = exists ? image[PLANE * POINTS + point_at(z, y, x)] : 0;
        }
        #pragma unroll
        for (index_t step = 0; step < STEPS; ++step) {
            const auto tap = TAP(step);
            if (tap.exists) {
                columns[IN_COLUMNS(tap.z, tap.y, tap.x, window_z, window_y, window_x)] = values[step];
            }
        }
    </%gpu:elements>
}

// Copies one tap of a window in ${k.stacks.layers} planes, which are all read before any is written.
kernel unfold_stacks()
{
    <%gpu:elements>
        const index_t z = tap_point(DEEP, ${k.at["window_z"]}, ${k.at["tap_z"]});
        const index_t y = tap_point(DOWN, ${k.at["window_y"]}, ${k.at["tap_y"]});
        const index_t x = tap_point(ACROSS, ${k.at["window_x"]}, ${k.at["tap_x"]});
        const bool exists = is_inside(DEEP, z, true) && is_inside(DOWN, y, true) && is_inside(ACROSS, x, true);
        typeof(image[0]) values[LAYERS];
        <%stacks:each>
            values[layer] = exists ? image[PLANE * POINTS + point_at(z, y, x)] : 0;
        </%stacks:each>
        const index_t entry = i - ${k.at["stacks"]} * TAPS * WINDOWS;  // in its plane
        <%stacks:each_own>
            columns[PLANE * TAPS * WINDOWS + entry] = values[layer];
        </%stacks:each_own>
    </%gpu:elements>
}
