## Filters with few weights, as in a stem. A pack has one tap's weights, for a block of filters.
#include "conv/common.mako"
#include "conv/gpu_filters.mako"

#define COUNT ${k.count}  // of windows, across the batch
#define BLOCKS ${k.blocks}  // of filters, for one group of threads
#define COVERED (${k.chunks} * BLOCKS * BLOCK)  // the filters, and those that fill up the last chunk

## A window has room for HELD taps. It takes TAPS of them: its FILTER_SIZE, and zeros up to a whole RUN.
#define HELD ${k.held}
#define TAPS ${k.taps}
#define RUN ${k.run}
#define TAP_AT ${k.tap_at}  // splits a tap's number into its `channel`, `z`, `y` and `x`

// Holds whole windows in registers, and passes every filter over them from shared memory.
kernel thin()
{
    shared pack_t staged_weights[${k.capacity}];  // for each block of filters and each tap
    const index_t task = group_id, thread = local_id;
    const index_t first_window = ${k.at["tiles"]} * GROUP_SIZE * WORK + thread;
    const index_t first_filter = ${k.at["chunks"]} * BLOCKS * BLOCK;
    wide_t values[WORK][HELD];
    #pragma unroll
    for (int tap = 0; tap < HELD; ++tap) {
        if (is_past_the_end(tap)) {
            break;
        }
        const auto own = TAP_AT(tap);
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const index_t window = min(first_window + n * GROUP_SIZE, COUNT - 1);
            const auto at = WINDOW_AT(window);
            const index_t point_z = point_of(Z_AXIS, at.z, own.z), point_y = point_of(Y_AXIS, at.y, own.y);
            const index_t point_x = point_of(X_AXIS, at.x, own.x);
            values[n][tap] = has_tap(tap) && has_input(point_z, point_y, point_x)
                ? x[input_offset(plane_in(image_of(at.sample), own.channel), point_z, point_y, point_x)] : 0;
        }
    }
    for (index_t i = thread; i < BLOCKS * TAPS * BLOCK; i += GROUP_SIZE) {
        const index_t slot = i / BLOCK, block = run_of(slot, TAPS, BLOCKS), tap = slot - block * TAPS;
        const index_t filter = existing(first_filter + block * BLOCK + i % BLOCK, COVERED);
        staged_weights[slot].at[i % BLOCK] = has_tap(tap) ? weights[channel_of(filter) * FILTER_SIZE + tap] : 0;
    }
    barrier();

    #pragma unroll 1
    for (index_t block = 0; block < BLOCKS; ++block) {
        wide_t sums[WORK][BLOCK] = {{0}};
        #pragma unroll
        for (int tap = 0; tap < HELD; ++tap) {
            if (is_past_the_end(tap)) {
                break;
            }
            const pack_t pack = staged_weights[block * TAPS + tap];
            #pragma unroll
            for (int n = 0; n < WORK; ++n) {
                #pragma unroll
                for (int m = 0; m < BLOCK; ++m) {
                    sums[n][m] += pinned(values[n][tap]) * pack.at[m];
                }
            }
        }
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const index_t window = first_window + n * GROUP_SIZE;
            const index_t sample = run_of(window, WINDOWS, SAMPLES);
            const index_t place = window - sample * WINDOWS;
            if (!CHANNELS_LAST) {
                #pragma unroll
                for (int m = 0; m < BLOCK; ++m) {
                    const index_t filter = first_filter + block * BLOCK + m;
                    if (window < COUNT && (is_multiple(FILTERS, COVERED) || filter < FILTERS)) {
                        const index_t channel = channel_of(filter);
                        const index_t output = (sample * GROUPS * FILTERS + channel) * WINDOWS + place;
                        finish(&out[output], sums[n][m], output, channel);
                    }
                }
            } else if (window < COUNT) {
                write_filters(sums[n], first_filter + block * BLOCK, sample, place, is_multiple(FILTERS, COVERED));
            }
        }
    }
}

inline bool has_tap(const index_t tap)
{
    return RUN == 1 || tap < FILTER_SIZE;
}

inline bool is_past_the_end(const int tap)
{
    return RUN > 1 && tap % RUN == 0 && tap >= TAPS;
}
