## A group of threads as TEAMS.count teams of TEAMS.size. All teams take the same windows, WORK for
## each member, and each team takes its own block of filters. A pack has one tap's weights for that
## block. The inline functions use the kernels' arrays, and their `thread`, `team` and `first_filter`.
#include "sums.mako"
#include "conv/common.mako"
#include "conv/gpu_filters.mako"
#include "conv/gpu_subpixel.mako"

#define TEAMS ${k.teams}
#define STEP_TAPS ${k.step_taps}
#define BATCH_OF ${k.batch_of}  // how many of some elements a thread stages at once
#define ENDS_BLOCK ${k.ends_block}  // whether a long sum is settled in the step from a slice

## Stages every team's weights for `count` slices from `first`, in batches too.
inline void stage_weights(const index_t first, const index_t count)
{
    const index_t total = TEAMS.count * STEP_TAPS * BLOCK;
    const int batch_size = BATCH_OF(TEAMS.count * STEP_TAPS * BLOCK);
    #pragma unroll 1
    for (index_t batch = thread; batch < total; batch += GROUP_SIZE * batch_size) {
        wide_t values[batch_size];
        #pragma unroll
        for (int n = 0; n < batch_size; ++n) {
            const index_t i = min(batch + n * GROUP_SIZE, total - 1), slot = i / BLOCK;
            const index_t owner = run_of(slot, STEP_TAPS, TEAMS.count);
            const index_t tap = slot - owner * STEP_TAPS;
            const index_t filter =
                existing(first_filter + owner * BLOCK + i % BLOCK, TEAMS.count * BLOCK);
            if (TRANSPOSED) {
                const index_t line = run_of(tap, SPEC_X.most_hits, STEP * SPEC_Y.most_hits);
                const index_t slice = run_of(line, SPEC_Y.most_hits, STEP);
                const index_t ny = line - slice * SPEC_Y.most_hits, nx = tap - line * SPEC_X.most_hits;
                const auto at = SLICE_AT(first + slice);
                ## A phase with fewer taps than the most stages a last one again, and never reads it.
                const index_t ty = min(DOWN_HITS.tap_at(ny), SPEC_Y.taps - 1);
                const index_t tx = min(ACROSS_HITS.tap_at(nx), SPEC_X.taps - 1);
                values[n] = is_in_step(tap, count)
                    ? weights[weight_offset(filter, at.channel, ALONG_Z.tap_at(at.nz), ty, tx)] : 0;
            } else if (SUBPIXEL) {
                const index_t entry = first * SLICE_TAPS + tap;
                values[n] = is_in_step(tap, count) ? weights[WEIGHT_OF(OWN_GROUP, filter, entry)] : 0;
            } else {
                values[n] = is_in_step(tap, count)
                    ? weights[channel_of(filter) * FILTER_SIZE + first * SLICE_TAPS + tap] : 0;
            }
        }
        #pragma unroll
        for (int n = 0; n < batch_size; ++n) {
            const index_t i = batch + n * GROUP_SIZE;
            if (i < total) {
                staged_weights[i / BLOCK].at[i % BLOCK] = values[n];
            }
        }
    }
}

## The last step may have fewer slices than there is room for.
inline bool is_in_step(const index_t tap, const index_t count)
{
    return surely(count == STEP) || tap < count * SLICE_TAPS;
}

inline void settle_sums()
{
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        #pragma unroll
        for (int m = 0; m < BLOCK; ++m) {
            settle(&settled[n][m], &sums[n][m]);
        }
    }
}

## Leaves the whole of a long sum in `sums`.
inline void add_settled()
{
    if (HAS_LONG_SUMS) {
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            #pragma unroll
            for (int m = 0; m < BLOCK; ++m) {
                sums[n][m] += settled[n][m];
            }
        }
    }
}

## Writes the sums of the thread's window `n`, which is at `place` in its plane.
inline void write_window(const index_t n, const index_t sample, const index_t place)
{
    const bool is_whole = surely(TEAMS.chunks * TEAMS.count * BLOCK == FILTERS);
    if (SUBPIXEL) {
        write_phases(sums[n], first_filter + team * BLOCK, sample, place, is_whole);
    } else if (CHANNELS_LAST) {
        write_filters(sums[n], first_filter + team * BLOCK, sample, place, is_whole);
    } else {
        #pragma unroll
        for (index_t m = 0; m < BLOCK; ++m) {
            const index_t filter = first_filter + team * BLOCK + m;
            if (is_whole || filter < FILTERS) {
                const index_t channel = channel_of(filter);
                const index_t output = (sample * GROUPS * FILTERS + channel) * ${k.p.plane_outputs} + place;
                finish(&out[output], sums[n][m], output, channel);
            }
        }
    }
}
