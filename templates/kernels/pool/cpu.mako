## Outputs that are gathered whole, forward or backward. Away from the borders, a second copy of
## the loops has baked counts.
#include "cpu.mako"
#include "sums.mako"
#include "windows.mako"
#include "pool/cpu_common.mako"
#include "pool/forward.mako"

#define IS_INTERIOR ${k.nest.is_interior}

// ${"Sums the windows that hold each point" if k.p.is_gradient else "Pools one window at a time"}.
kernel points()
{
    <%cpu:each_task>
        if (IS_INTERIOR) {
            gather(wide_t, true, &out[task], task, ${k.at["channels"]});
        } else {
            gather(wide_t, false, &out[task], task, ${k.at["channels"]});
        }
    </%cpu:each_task>
}

// The same, with the loops over a small plane's outputs written out.
kernel planes()
{
    <%cpu:each_task>
        #pragma unroll
        for (int place = 0; place < ${k.plane_outputs}; ++place) {
            const index_t output = task * ${k.plane_outputs} + place;
            gather(wide_t, false, &out[output], output, ${k.at["channels"]});
        }
    </%cpu:each_task>
}

// Gathers every channel of one output at a time.
kernel channels()
{
    <%cpu:staged_tasks>
        const index_t start = ${k.at.before("chunks")} * CHANNELS + RUN.start;
        make_room(start, RUN.size);
        if (${k.sweeps}) {
            sweep_channels(start);
        } else if (IS_INTERIOR) {
            stage_channels(true, start);
        } else {
            stage_channels(false, start);
        }
        filled += RUN.size;
    </%cpu:staged_tasks>
}

inline void stage_channels(constexpr bool is_interior, const index_t start)
{
    #pragma unroll UNROLL
    for (index_t done = 0; done < RUN.size; done += LANES) {
        const index_t n = overlapping(done, RUN.size);
        gather(vector_t, is_interior, &staged[filled + n], start + n, RUN.start + n);
    }
}

## Where the loops' counts are not baked, they go outside, and each turn takes in every channel.
inline void sweep_channels(const index_t start)
{
    vector_t totals[${k.most_vectors}], carries[${k.most_vectors}];
    const index_t vectors = ceil_div(RUN.size, LANES);
    for (index_t n = 0; n < vectors; ++n) {
        totals[n] = identity(FOLD);
        carries[n] = 0;
    }
    <%sums:nest loops="${k.nest.loops}">
        const index_t source = (${k.p.is_gradient} ? PLANE * WINDOWS + THIS_WINDOW : PLANE * POINTS + THIS_POINT) * CHANNELS + RUN.start;
        for (index_t n = 0; n < vectors; ++n) {
            const index_t offset = source + overlapping(n * LANES, RUN.size);
            if (${k.p.is_gradient}) {
                take(&totals[n], &carries[n], load(vector_t, &grad[offset]) / (wide_t)DIVISOR);
            } else {
                take(&totals[n], &carries[n], term_of(load(vector_t, &x[offset])));
            }
        }
    </%sums:nest>
    for (index_t n = 0; n < vectors; ++n) {
        const index_t m = overlapping(n * LANES, RUN.size);
        if (${k.p.is_gradient}) {
            store(&staged[filled + m], totals[n]);
        } else {
            store_window(&staged[filled + m], totals[n], DIVISOR, start + m, RUN.start + m);
        }
    }
}

## Stores at `to` the value of `out[output]`, or a vector of neighbouring channels from there.
inline void gather(typename T, constexpr bool is_interior, auto to, index_t output, index_t channel)
{
    if (${k.p.is_gradient}) {
        sum_windows(T, is_interior, to, output, channel);
    } else {
        pool_window(T, is_interior, to, output, channel);
    }
}

inline void pool_window(typename T, constexpr bool is_interior, auto to, index_t output, index_t channel)
{
    T pooled = identity(FOLD), carry = 0;
    like(T, index_t) best_at = -1;
    <%windows:each nest="${k.nest}" is_interior="is_interior">
        const index_t point = THIS_POINT;
        const T value = load(T, &x[(PLANE * POINTS + point) * CHANNELS + channel]);
        take_point(&pooled, &carry, &best_at, value, point);
    </%windows:each>
    store_window(to, pooled, DIVISOR, output, channel);
    if (TRACKS) {
        index_t places[lanes(T)];
        store(places, best_at);
        for (int m = 0; m < lanes(T); ++m) {
            store_index(output + m, channel + m, places[m]);
        }
    }
}

inline void sum_windows(typename T, constexpr bool is_interior, auto to, index_t output, index_t channel)
{
    const index_t point = point_at(${k.at["z"]}, ${k.at["y"]}, ${k.at["x"]});
    const T own = AVERAGES || TRACKS ? 0 : load(T, &input[output]);
    T total = 0, carry = 0;
    <%windows:each nest="${k.nest}" is_interior="is_interior">
        const index_t offset = (PLANE * WINDOWS + THIS_WINDOW) * CHANNELS + channel;
        const T value = load(T, &grad[offset]);
        if (AVERAGES) {
            take(&total, &carry, value / (wide_t)DIVISOR);
        } else if (TRACKS) {
            const auto winner = load(like(T, int64_t), &indices[offset]);
            take(&total, &carry, winner == point ? value : 0);
        } else {
            take(&total, &carry, lp_share(value, own, load(T, &pooled[offset])));
        }
    </%windows:each>
    store(to, total);
}
