## Convolutions that read straight from global memory.
#include "gpu.mako"
#include "sums.mako"
#include "conv/common.mako"

#define ROWS ${k.rows}
#define LINES Y_AXIS.span_of(ROWS)  // of the input, under a column of windows

// Sums one window for ${k.block} filter${"s" if k.block > 1 else ""}.
kernel points()
{
    <%gpu:elements>
        sum_window(i);
    </%gpu:elements>
}

// Sums a column of ${k.rows} windows, reading each point that they share once.
kernel depthwise()
{
    <%gpu:elements>
        const index_t plane = ${k.at.before("own_filters")};
        const index_t channel = channel_of(${k.at["own_filters"]});
        const index_t top = ${k.at["bands"]} * ROWS;
        const bool is_whole = is_multiple(Y_AXIS.windows, ROWS);
        wide_t sums[ROWS] = {0};
        ## For each `tz` and `tx`.
        <%sums:over summation="${k.summation}" running="${['sums']}" shape="${[k.rows]}">
            const index_t point_z = point_of(Z_AXIS, WINDOW_Z, tz);
            const index_t point_x = point_of(X_AXIS, WINDOW_X, tx);
            wide_t column[LINES];
            #pragma unroll
            for (index_t line = 0; line < LINES; ++line) {
                const index_t point_y = top * Y_AXIS.stride + line - Y_AXIS.before;
                column[line] = has_point(Z_AXIS, point_z) && has_point(X_AXIS, point_x)
                        && is_inside(Y_AXIS, point_y, is_whole)
                    ? x[input_offset(plane, point_z, point_y, point_x)] : 0;
            }
            #pragma unroll
            for (index_t ty = 0; ty < Y_AXIS.taps; ++ty) {
                const wide_t weight = weights[tap_offset(channel, tz, ty, tx)];
                #pragma unroll
                for (index_t n = 0; n < ROWS; ++n) {
                    sums[n] += weight * pinned(column[n * Y_AXIS.stride + ty * Y_AXIS.dilation]);
                }
            }
        </%sums:over>
        #pragma unroll
        for (index_t n = 0; n < ROWS; ++n) {
            if (is_whole || top + n < Y_AXIS.windows) {
                const index_t row = ${k.at.before("bands")} * Y_AXIS.windows + top + n;
                const index_t output = row * X_AXIS.windows + WINDOW_X;
                finish(&out[output], sums[n], output, channel);
            }
        }
    </%gpu:elements>
}
