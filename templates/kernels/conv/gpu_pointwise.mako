## Filters of one tap, or of the few that a phase of a transposed convolution has.
#include "conv/gpu_teams.mako"

#define COUNT ${k.count}  // of windows, across the batch
#define PARTS ${k.parts}  // sets of teams, which take turns at the channels
#define PART_SIZE ${k.part_size}
#define BATCH ${k.batch}  // of packs, that a thread loads at once for each window
#define SLICE_TAPS ${k.slice_taps}  // of a channel
#define IS_PADDED ${k.is_padded}
#define TAP_AT ${k.tap_at}  // splits a tap's number into its `channel`, `z`, `y` and `x`
#define PACK lanes(input_pack_t)

typedef ${k.input_pack} input_pack_t;

// A matrix product: weights go through shared memory, and inputs straight to registers.
kernel pointwise()
{
    shared pack_t staged_weights[${k.weight_room} / BLOCK];  // for each team and tap of a step
    const index_t task = group_id, thread = local_id;
    const index_t part = run_of(thread, PART_SIZE, PARTS);
    const index_t team = run_of(thread - part * PART_SIZE, TEAMS.size, TEAMS.count);
    const index_t member = thread - part * PART_SIZE - team * TEAMS.size;
    const index_t first_window = ${k.at["tiles"]} * TEAMS.size * WORK + member;
    const index_t first_filter = ${k.at["chunks"]} * TEAMS.count * BLOCK;
    wide_t sums[WORK][BLOCK] = {{0}}, settled[WORK][BLOCK] = {{0}};
    index_t origins[WORK];
    bool has_tap[WORK][SLICE_TAPS];
    #pragma unroll
    for (index_t n = 0; n < WORK; ++n) {
        const index_t window = min(first_window + n * TEAMS.size, COUNT - 1);
        const auto at = WINDOW_AT(window);
        const index_t point_z = first_point(Z_AXIS, at.z), point_y = first_point(Y_AXIS, at.y);
        const index_t point_x = first_point(X_AXIS, at.x);
        origins[n] = input_offset(plane_in(image_of(at.sample), 0), point_z, point_y, point_x);
        #pragma unroll
        for (int tap = 0; tap < (IS_PADDED ? SLICE_TAPS : 0); ++tap) {
            const auto own = TAP_AT(tap);
            has_tap[n][tap] = has_input(point_z + own.z, point_y + own.y, point_x + own.x);
        }
    }

    for (index_t first = 0; first < INPUTS; first += STEP) {
        const index_t count = min(INPUTS - first, STEP);
        stage_weights(first, count);
        barrier();
        #pragma unroll 1
        for (index_t channel = part * BATCH * PACK; channel < count; channel += PARTS * BATCH * PACK) {
            multiply_batch(channel * SLICE_TAPS, first + channel);
        }
        if (ENDS_BLOCK(first)) {
            settle_sums();
        }
        if (!surely(INPUTS <= STEP)) {
            barrier();
        }
    }
    add_settled();
    if (!surely(PARTS == 1)) {
        add_parts();
    }

    #pragma unroll
    for (index_t n = 0; n < WORK; ++n) {
        const index_t window = first_window + n * TEAMS.size;
        if (part == 0 && window < COUNT) {
            const index_t sample = run_of(window, WINDOWS, SAMPLES);
            const index_t place = window - sample * WINDOWS;
            write_window(n, sample, place);
        }
    }
}

## Only a window of a transposed convolution has padding, or more than one tap.
inline index_t first_point(auto axis, const index_t window)
{
    return window * axis.stride - (SUBPIXEL ? axis.before : 0);
}

## Adds a batch of the input's channels, from `channel` on, into the sums. Their weights start at
## the step's `first_tap`.
inline void multiply_batch(const index_t first_tap, const index_t channel)
{
    input_pack_t inputs[BATCH * SLICE_TAPS][WORK];
    #pragma unroll
    for (int j = 0; j < BATCH * SLICE_TAPS; ++j) {
        const auto tap = TAP_AT(j);
        const index_t own = channel + tap.channel * PACK;
        const index_t offset = CHANNELS_LAST ? own : own * POINTS + point_number(0, tap.z, tap.y, tap.x);
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            inputs[j][n] = (is_multiple(INPUTS, BATCH * PACK) || own < INPUTS) && (!IS_PADDED || has_tap[n][j % SLICE_TAPS])
                ? load(input_pack_t, &x[origins[n] + offset]) : 0;
        }
    }
    #pragma unroll
    for (int j = 0; j < BATCH * SLICE_TAPS * PACK; ++j) {
        const pack_t pack = staged_weights[team * STEP_TAPS + first_tap + j];
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const wide_t value = inputs[j / PACK][n].at[j % PACK];
            #pragma unroll
            for (int m = 0; m < BLOCK; ++m) {
                sums[n][m] += pinned(value) * pack.at[m];
            }
        }
    }
}

## Adds every part's sums to those of the first, where the weights were.
inline void add_parts()
{
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        barrier();
        if (part > 0) {
            #pragma unroll
            for (int m = 0; m < BLOCK; ++m) {
                staged_weights[thread].at[m] = sums[n][m];
            }
        }
        barrier();
        #pragma unroll 1
        for (index_t other = 1; part == 0 && other < PARTS; ++other) {
            const pack_t theirs = staged_weights[other * PART_SIZE + thread];
            #pragma unroll
            for (int m = 0; m < BLOCK; ++m) {
                sums[n][m] += theirs.at[m];
            }
        }
    }
}
