## Sampling, and the gradient by the grid. That is sampling with slopes in place of weights, times
## `grad`, summed over the channels.
#include "cpu.mako"
#include "grid/cpu_blocks.mako"

#define HAS_SLOPES ${k.has_slopes}

<%def name="each_block()">
    <%cpu:each_task>
        const index_t sample = task / ${k.blocks}, first = task % ${k.blocks} * BLOCK;
        const index_t count = min(BLOCK, POINTS - first);
        ${cpu_blocks.list_corners()}
        ${caller.body()}
    </%cpu:each_task>
</%def>

<%def name="each_factor()">
    #pragma unroll
    for (int axis = 0; axis < FACTORS; ++axis) {
        ${caller.body()}
    }
</%def>

// Takes one channel of several points at a time.
kernel across_points()
{
    <%self:each_block>
        aligned wide_t row[BLOCK], totals[DIMS][BLOCK], carries[DIMS][BLOCK];
        if (HAS_SLOPES) {
            for (index_t point = 0; point < BLOCK; ++point) {
                row[point] = 0;
                <%self:each_factor>
                    totals[axis][point] = 0;
                    carries[axis][point] = 0;
                </%self:each_factor>
            }
        }
        for (index_t channel = 0; channel < (IS_FLAT ? 0 : CHANNELS); ++channel) {
            take_channel();
        }
        if (HAS_SLOPES) {
            for (index_t point = 0; point < count; ++point) {
                <%self:each_factor>
                    grid_grad[(sample * POINTS + first + point) * DIMS + axis] = totals[axis][point];
                </%self:each_factor>
            }
        }
    </%self:each_block>
}

inline void take_channel()
{
    const index_t step = IS_CHANNELS_LAST ? CHANNELS : 1, start = element_at(POINTS, sample, channel, first);
    const auto image = &x[element_at(CELLS, sample, channel, 0)];
    if (HAS_SLOPES) {
        for (index_t point = 0; point < count; ++point) {
            row[point] = grad[start + point * step];
        }
    }
    const index_t to_next = channel + 1 < CHANNELS ? 1 : 0;
    for (index_t point = 0; point < count; point += LANES) {
        if (!IS_CHANNELS_LAST) {  // each channel's lines lie far from the last one's
            prefetch(HAS_SLOPES ? &grad[start + to_next * POINTS + point] : &out[start + to_next * POINTS + point]);
            prefetch(&image[to_next * CELLS + corner_cells[CORNERS - 1][point]]);
        }
        vector_t sums[FACTORS];
        <%self:each_factor>sums[axis] = 0;</%self:each_factor>
        #pragma unroll min(CORNERS, 4)
        for (int corner = 0; corner < CORNERS; ++corner) {
            const vector_t values = (like(vector_t, typeof(x[0]))){image[corner_cells[corner][point + LANE] * step]};
            <%self:each_factor>
                sums[axis] += weighed(load(vector_t, &all_factors[axis][corner][point]), values);
            </%self:each_factor>
        }
        if (HAS_SLOPES) {
            <%self:each_factor>
                vector_t total = load(vector_t, &totals[axis][point]), carry = load(vector_t, &carries[axis][point]);
                add_channels(&total, &carry, sums[axis] * load(vector_t, &row[point]));
                store(&totals[axis][point], total);
                store(&carries[axis][point], carry);
            </%self:each_factor>
        } else if (!IS_CHANNELS_LAST && point + LANES <= count) {
            store(&out[start + point], sums[0]);
        } else {
            store(row, sums[0]);
            for (index_t n = 0; n < min(LANES, count - point); ++n) {
                out[start + (point + n) * step] = row[n];
            }
        }
    }
}

// Takes several channels of one point at a time.
kernel along_channels()
{
    <%self:each_block>
        for (index_t point = 0; point < count; ++point) {
            take_point();
        }
    </%self:each_block>
}

inline void take_point()
{
    const index_t start = element_at(POINTS, sample, 0, first + point);
    vector_t totals[FACTORS], carries[FACTORS];
    <%self:each_factor>
        totals[axis] = 0;
        carries[axis] = 0;
    </%self:each_factor>
    for (index_t next = 0; next < (IS_FLAT ? 0 : CHANNELS); next += LANES) {
        // The last vector may overlap the one before it.
        const index_t channel = is_multiple(CHANNELS, LANES) ? next : min(next, CHANNELS - LANES);
        vector_t sums[FACTORS];
        <%self:each_factor>sums[axis] = 0;</%self:each_factor>
        #pragma unroll min(CORNERS, 16)
        for (int corner = 0; corner < CORNERS; ++corner) {
            const vector_t values = load(vector_t, &x[element_at(CELLS, sample, channel, corner_cells[corner][point])]);
            <%self:each_factor>sums[axis] += weighed((vector_t)all_factors[axis][corner][point], values);</%self:each_factor>
        }
        if (HAS_SLOPES) {
            const auto is_new = (vector_t){LANE} >= (wide_t)(next - channel);
            <%self:each_factor>
                add_channels(&totals[axis], &carries[axis], is_new ? sums[axis] * load(vector_t, &grad[start + channel]) : 0);
            </%self:each_factor>
        } else {
            store(&out[start + channel], sums[0]);
        }
    }
    if (HAS_SLOPES) {
        <%self:each_factor>
            grid_grad[(sample * POINTS + first + point) * DIMS + axis] = fold_lanes(${k.sum}, totals[axis]);
        </%self:each_factor>
    }
}
