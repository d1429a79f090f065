## Windows of any size, on a GPU. The pool's input is planes x POINTS x CHANNELS, and its output is
## planes x WINDOWS x CHANNELS. In `nchw` a plane has one channel, and in `nhwc` it is a whole sample.
##
## A thread's element `i` is a pack: the PACK neighbouring channels at `out[OUTPUT]`, in each of a
## stack of LAYERS planes. Its PLANE, its first CHANNEL and its other coordinates, such as `k.at["x"]`,
## are all worked out from `i` and the `layer`.
## `k.nest.loops` are loops along z, y and x, whose limits leave out the padding. THIS_POINT,
## THIS_WINDOW and THIS_LINE are worked out from their counters, and count from the plane's start.
##
## FOLD is a maximum or a sum. AVERAGES says that this is an average pool, and TRACKS that it is a max
## pool with `indices` of its maxima. DIVISOR is what an average divides the window in hand by, and
## DIVISOR_AT(x) the same for another window of its row. Other pools ignore it.
#include "gpu.mako"
#include "stacks.mako"
#include "sums.mako"
#include "pool/forward.mako"
#include "pool/gpu_common.mako"

#define OUTPUT ${k.output}

// Pools one window${f" of {k.stacks.layers} planes" if k.stacks.layers > 1 else ""}.
kernel forward()
{
    <%gpu:elements>
        ## For each plane and channel: the result so far, a long sum's carry, and where a maximum is.
        wide_t pooled[LAYERS][PACK], carry[LAYERS][PACK] = {{0}};
        index_t best_at[LAYERS][PACK];
        <%stacks:each>
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                pooled[layer][m] = identity(FOLD);
                best_at[layer][m] = -1;
            }
        </%stacks:each>
        ## For each point of the window:
        <%sums:nest loops="${k.stacks.loops(k.nest.loops)}">
            const index_t point = THIS_POINT;
            <%stacks:each>
                const pack_t value = load(pack_t, &x[(PLANE * POINTS + point) * CHANNELS + CHANNEL]);
                #pragma unroll
                for (int m = 0; m < PACK; ++m) {
                    ## Takes in `term_of` the value, such as an Lp pool's power. With TRACKS it also notes
                    ## where the maximum is: the first, of equal ones. An empty window leaves -1.
                    take_point(&pooled[layer][m], &carry[layer][m], &best_at[layer][m], value.at[m], point);
                }
            </%stacks:each>
        </%sums:nest>
        <%stacks:each_own>
            ## Results are gathered in a pack and stored together. A single one goes straight to `out`.
            pack_t results;
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                ## Divides an average or takes an Lp pool's root, applies any fused post-ops, and stores.
                ## Post-ops, such as a bias, find their operands by the output's offset and channel.
                store_pooled(PACK == 1 ? &out[OUTPUT] : &results.at[m],
                             pooled[layer][m], DIVISOR, OUTPUT + m, CHANNEL + m);
                if (TRACKS) {
                    ## Writes `indices[OUTPUT + m]`. An index into the whole tensor counts the channel too.
                    store_index(OUTPUT + m, CHANNEL + m, best_at[layer][m]);
                }
            }
            if (PACK > 1) {
                store(&out[OUTPUT], results);
            }
        </%stacks:each_own>
    </%gpu:elements>
}

## The gradient. `grad` has the shape of the pool's output and `out` that of its input, so an element
## is a pack of one point's channels. FOLD is a sum, whatever the pool.
// Sums the windows that hold one point${f" of {k.stacks.layers} planes" if k.stacks.layers > 1 else ""}.
kernel backward()
{
    <%gpu:elements>
        ## Its number in the plane, which is what a gradient's `indices` hold.
        const index_t point = point_at(${k.at["z"]}, ${k.at["y"]}, ${k.at["x"]});
        ## Only an Lp pool is given the tensors `input` and `pooled`: the forward pass's `x` and `out`.
        pack_t own[LAYERS];
        <%stacks:each>
            own[layer] = AVERAGES || TRACKS ? 0 : load(pack_t, &input[OUTPUT]);
        </%stacks:each>
        wide_t total[LAYERS][PACK] = {{0}}, carry[LAYERS][PACK] = {{0}};
        ## For each window that holds the point:
        <%sums:nest loops="${k.stacks.loops(k.nest.loops)}">
            <%stacks:each>
                const index_t offset = (PLANE * WINDOWS + THIS_WINDOW) * CHANNELS + CHANNEL;
                const pack_t value = load(pack_t, &grad[offset]);
                const pack_t norm = AVERAGES || TRACKS ? 0 : load(pack_t, &pooled[offset]);
                ## PACK values of type int64.
                const int64_pack_t winner = TRACKS ? load(int64_pack_t, &indices[offset]) : 0;
                #pragma unroll
                for (int m = 0; m < PACK; ++m) {
                    if (AVERAGES) {
                        take(&total[layer][m], &carry[layer][m], value.at[m] * (1 / (wide_t)DIVISOR));
                    } else if (TRACKS) {
                        ## The window's whole gradient goes to its maximum. It is read outside the `?:`,
                        ## or NVRTC unrolls the loop less.
                        const wide_t whole = value.at[m];
                        take(&total[layer][m], &carry[layer][m], winner.at[m] == point ? whole : 0);
                    } else {
                        ## The gradient times the norm's slope, sign(own) * |own / norm| ^ (p - 1).
                        take(&total[layer][m], &carry[layer][m], lp_share(value.at[m], own[layer].at[m], norm.at[m]));
                    }
                }
            </%stacks:each>
        </%sums:nest>
        <%stacks:each_own>
            ## Converts the totals to the type of `out`, and stores them as one pack.
            store_rounded(&out[OUTPUT], total[layer]);
        </%stacks:each_own>
    </%gpu:elements>
}

## A forward pool without indices, whose stride and dilation along x are 1. It serves from 2 * SLIDE
## taps along x, and is preferred for long sums. An element is one channel of a slide: SLIDE
## neighbouring windows in a row. From the slide's first point, window `m` starts at `j = m`.
##
## ACROSS is the x axis. It has `size` points and `windows` windows, each of `taps` points. There are
## `before` points of padding at its start, and `pads_start` is false if that is known to be 0.
#define SLIDE ${k.slide}
## `add_exactly` adds two sums, each with its carry. A single term has none.
#define NO_CARRY 0

// Reads the points of ${k.slide} neighbouring windows once.
kernel sliding()
{
    <%gpu:elements>
        const index_t left = ${k.at["slides"]} * SLIDE;  // the first window
        const index_t start = left - ACROSS.before;  // its first point
        ## The values of `j` that are not in the padding.
        const index_t begin = ACROSS.pads_start ? max(-start, 0) : 0;
        const index_t end = min(ACROSS.taps + SLIDE - 1, ACROSS.size - start);
        wide_t common = identity(FOLD), common_carry = 0;  // of the points in all of the windows
        wide_t ends[SLIDE], carry[SLIDE] = {0};  // of each window's other points
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            ends[m] = identity(FOLD);
        }
        ## These loops are along z and y only. For each line of points under the windows:
        <%sums:nest loops="${k.nest.loops}">
            for (index_t j = begin; j < end; ++j) {
                const index_t point = THIS_LINE * ACROSS.size + start + j;
                const wide_t value = x[(PLANE * POINTS + point) * CHANNELS + CHANNEL];
                const wide_t term = term_of(value);
                if (j >= SLIDE - 1 && j < ACROSS.taps) {
                    ## Any float sum `needs_carry` here, since there are many common points. `take`
                    ## would use one only if the few points in `ends` were many too.
                    if (FOLD.needs_carry) {
                        add_exactly(&common, &common_carry, term, NO_CARRY);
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
        ## The output's row, counted over all that comes before the slide in `i`: plane, z and y.
        const index_t row = ${k.at.before("slides")};
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            if (left + m < ACROSS.windows) {
                const index_t output = (row * ACROSS.windows + left + m) * CHANNELS + CHANNEL;
                ## What is left in the carries is too small to change their sums.
                const wide_t whole = FOLD(ends[m], common);
                store_window(&out[output], whole, DIVISOR_AT(left + m), output, CHANNEL);
            }
        }
    </%gpu:elements>
}
