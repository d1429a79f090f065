## Filters of one tap.
#include "conv/gpu_teams.mako"

#define COUNT ${k.count}  // of windows, across the batch

typedef ${k.input_pack} input_pack_t;

// A matrix product: weights go through shared memory, and inputs straight to registers.
kernel pointwise()
{
    shared pack_t staged_weights[${k.weight_room} / BLOCK];  // for each team and tap of a step
    const index_t task = group_id, thread = local_id;
    const index_t team = run_of(thread, TEAMS.size, TEAMS.count);
    const index_t member = thread - team * TEAMS.size;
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
        #pragma unroll ${k.unroll}
        for (index_t channel = 0; channel < count; channel += lanes(input_pack_t)) {
            if (lanes(input_pack_t) > 1) {
                multiply_packs(channel, first + channel);
            } else {
                multiply(channel, x, (first + channel) * (CHANNELS_LAST ? 1 : POINTS));
            }
        }
        if (ENDS_BLOCK(first)) {
            settle_sums();
        }
        if (!surely(INPUTS <= STEP)) {
            barrier();
        }
    }
    add_settled();

    #pragma unroll
    for (index_t n = 0; n < WORK; ++n) {
        const index_t window = first_window + n * TEAMS.size;
        if (window < COUNT) {
            const index_t sample = run_of(window, WINDOWS, SAMPLES);
            const index_t place = window - sample * WINDOWS;
            write_window(n, sample, place);
        }
    }
}

## As `multiply`, for a pack of neighbouring channels of `x`, from `tap` on.
inline void multiply_packs(const index_t tap, const index_t offset)
{
    input_pack_t inputs[WORK];
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        inputs[n] = load(input_pack_t, &x[origins[n] + offset]);
    }
    #pragma unroll
    for (int j = 0; j < lanes(input_pack_t); ++j) {
        const pack_t pack = staged_weights[team * STEP_TAPS + tap + j];
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            #pragma unroll
            for (int m = 0; m < BLOCK; ++m) {
                sums[n][m] += inputs[n].at[j] * pack.at[m];
            }
        }
    }
}
