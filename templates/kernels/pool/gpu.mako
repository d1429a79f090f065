## Windows of any size, on a GPU. Each loop covers only what exists, so none checks a bound.
## A thread's element `i` is a pack of one output's channels: those from `out[i * PACK]`.
## pool/common.mako describes the tensors, PLACE and DIVISOR, and windows.mako the axes.
#include "gpu.mako"
#include "sums.mako"
#include "pool/forward.mako"
#include "pool/gpu_common.mako"

// Pools one window.
kernel forward()
{
    <%gpu:elements>
        ## For each channel: the result so far, a long sum's carry, and where a maximum is.
        wide_t pooled[PACK], carry[PACK] = {0};
        index_t best_at[PACK];
        #pragma unroll
        for (int m = 0; m < PACK; ++m) {
            pooled[m] = identity(FOLD);
            best_at[m] = -1;
        }
        ## For each point of the window that is inside the input:
        <%sums:nest loops="${k.nest.loops}">
            const index_t point = PLACE;
            const pack_t value = load(pack_t, &x[(PLANE * POINTS + point) * CHANNELS + CHANNEL]);
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                take_point(&pooled[m], &carry[m], &best_at[m], value.at[m], point);
            }
        </%sums:nest>
        pack_t results;
        #pragma unroll
        for (int m = 0; m < PACK; ++m) {
            store_window(slot(&results, m, i * PACK), pooled[m], DIVISOR(), i * PACK + m, CHANNEL + m);
            if (TRACKS) {
                store_index(i * PACK + m, CHANNEL + m, best_at[m]);
            }
        }
        store_results(results, i * PACK);
    </%gpu:elements>
}

// Sums the windows that hold one point.
kernel backward()
{
    <%gpu:elements>
        const index_t point = point_at(${k.at["z"]}, ${k.at["y"]}, ${k.at["x"]});
        ## Only an Lp pool has the forward pass's `input`, and its norms in `pooled`.
        const pack_t own = AVERAGES || TRACKS ? 0 : load(pack_t, &input[i * PACK]);
        wide_t total[PACK] = {0}, carry[PACK] = {0};
        ## For each window that holds the point:
        <%sums:nest loops="${k.nest.loops}">
            const index_t offset = (PLANE * WINDOWS + PLACE) * CHANNELS + CHANNEL;
            const pack_t value = load(pack_t, &grad[offset]);
            const pack_t norm = AVERAGES || TRACKS ? 0 : load(pack_t, &pooled[offset]);
            const index_pack_t winner = TRACKS ? load(index_pack_t, &indices[offset]) : 0;
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                if (AVERAGES) {
                    take(&total[m], &carry[m], value.at[m] / (wide_t)DIVISOR());
                } else if (TRACKS) {
                    ## Read before the choice, or NVRTC unrolls the loop less.
                    const wide_t whole = value.at[m];
                    take(&total[m], &carry[m], winner.at[m] == point ? whole : 0);
                } else {
                    take(&total[m], &carry[m], lp_share(value.at[m], own.at[m], norm.at[m]));
                }
            }
        </%sums:nest>
        store_totals(total, i * PACK);
    </%gpu:elements>
}

## Here an element is one channel of SLIDE windows along a row, whose stride and dilation are 1.
## Counted from the first window's first point, window `m` has `taps` points from `j = m`.
#define SLIDE ${k.slide}

// Reads the points of ${k.slide} neighbouring windows once.
kernel sliding()
{
    <%gpu:elements>
        const index_t left = ${k.at["slides"]} * SLIDE;  // the first window
        const index_t start = left - ACROSS.before;  // its first point
        const index_t begin = ACROSS.pads_start ? max(-start, 0) : 0;
        const index_t end = min(ACROSS.taps + SLIDE - 1, ACROSS.size - start);
        wide_t common = identity(FOLD), common_carry = 0;  // of the points in all of the windows
        wide_t ends[SLIDE], carry[SLIDE] = {0};  // of each window's other points
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            ends[m] = identity(FOLD);
        }
        ## For each line of the windows that is inside the input:
        <%sums:nest loops="${k.nest.loops}">
            for (index_t j = begin; j < end; ++j) {
                const index_t point = PLACE * ACROSS.size + start + j;
                const wide_t value = x[(PLANE * POINTS + point) * CHANNELS + CHANNEL];
                const wide_t term = term_of(value);
                if (j >= SLIDE - 1 && j < ACROSS.taps) {
                    if (FOLD.needs_carry) {
                        add_exactly(&common, &common_carry, term, 0);
                    } else {
                        common = FOLD(common, term);
                    }
                    continue;
                }
                #pragma unroll
                for (int m = 0; m < SLIDE; ++m) {
                    if (j >= m && j < m + ACROSS.taps) {
                        take(&ends[m], &carry[m], term);
                    }
                }
            }
        </%sums:nest>
        ## The row of the output, counted over all planes.
        const index_t row = ${k.at.before("slides")};
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            if (left + m < ACROSS.windows) {
                const index_t output = (row * ACROSS.windows + left + m) * CHANNELS + CHANNEL;
                const wide_t whole = FOLD(ends[m], common);
                store_window(&out[output], whole, DIVISOR(left + m), output, CHANNEL);
            }
        }
    </%gpu:elements>
}
