## Filters of one tap.
#include "conv/gpu_teams.mako"

#define COUNT ${k.count}  // of windows, across the batch
#define PARTS ${k.parts}  // sets of teams, which take turns at the channels
#define PART_SIZE ${k.part_size}
#define BATCH ${k.batch}  // of packs, that a thread loads at once for each window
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
    #pragma unroll
    for (index_t n = 0; n < WORK; ++n) {
        const index_t window = min(first_window + n * TEAMS.size, COUNT - 1);
        const auto at = WINDOW_AT(window);
        origins[n] = input_offset(plane_in(image_of(at.sample), 0),
            at.z * Z_AXIS.stride, at.y * Y_AXIS.stride, at.x * X_AXIS.stride);
    }

    for (index_t first = 0; first < INPUTS; first += STEP) {
        const index_t count = min(INPUTS - first, STEP);
        stage_weights(first, count);
        barrier();
        #pragma unroll 1
        for (index_t channel = part * BATCH * PACK; channel < count; channel += PARTS * BATCH * PACK) {
            multiply_batch(channel, first + channel);
        }
        if (ENDS_BLOCK(first)) {
            settle_sums();
        }
        if (!surely(INPUTS <= STEP)) {
            barrier();
        }
    }
    add_settled();
    if (PARTS > 1) {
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

## Adds a batch of the input's channels, from `channel` on, into the sums. The first has the step's `tap`.
inline void multiply_batch(const index_t tap, const index_t channel)
{
    input_pack_t inputs[BATCH][WORK];
    #pragma unroll
    for (int j = 0; j < BATCH; ++j) {
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            inputs[j][n] = is_multiple(INPUTS, BATCH * PACK) || channel + j * PACK < INPUTS
                ? load(input_pack_t, &x[origins[n] + (channel + j * PACK) * (CHANNELS_LAST ? 1 : POINTS)]) : 0;
        }
    }
    #pragma unroll
    for (int j = 0; j < BATCH * PACK; ++j) {
        const pack_t pack = staged_weights[team * STEP_TAPS + tap + j];
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const wide_t value = inputs[j / PACK][n].at[j % PACK];
            #pragma unroll
            for (int m = 0; m < BLOCK; ++m) {
                sums[n][m] += value * pack.at[m];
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
        #pragma unroll
        for (int m = 0; m < BLOCK; ++m) {
            staged_weights[thread].at[m] = sums[n][m];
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
