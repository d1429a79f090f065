## Long depthwise filters along a row, of stride 1. A team of TEAM threads takes a PIECE of a row's
## outputs, and each member SLIDE neighbouring ones. The inline functions use the kernel's variables.
#include "conv/common.mako"

#define TEAM ${k.team}
#define TEAMS ${k.teams}
#define SLIDE ${k.slide}
#define PIECE ${k.piece}
#define PIECES ${k.pieces}
#define TAPS X_AXIS.taps
#define PACK lanes(pack_t)  // of weights
#define WEIGHT_TURNS ${k.weight_turns}  // that a team takes to stage a filter
#define LINE_TURNS (SLIDE + WEIGHT_TURNS)  // and the inputs under a piece

// Stages a piece of a row, and slides the filter along ${k.slide} of its outputs in registers.
kernel slides()
{
    shared wide_t lines[TEAMS][LINE_TURNS * TEAM];  // a piece's inputs, and later its sums
    shared pack_t staged_weights[TEAMS][WEIGHT_TURNS * TEAM / PACK];
    const int thread = local_id;
    const int team = thread / TEAM, member = thread % TEAM;
    const index_t wanted_piece = group_id * TEAMS + team, piece = min(wanted_piece, PIECES - 1);
    const index_t channel = channel_of(${k.at["own_filters"]}), left = ${k.at["spans"]} * PIECE;
    stage_piece();
    barrier();

    wide_t sums[SLIDE] = {0}, held[SLIDE - 1 + PACK];
    #pragma unroll
    for (int m = 0; m < SLIDE - 1; ++m) {
        held[m] = lines[team][member * SLIDE + m];
    }
    #pragma unroll is_baked(TAPS) ? 8 : 2
    for (int tap = 0; tap < TAPS / PACK * PACK; tap += PACK) {
        add_taps(tap, PACK);
    }
    #pragma unroll is_baked(TAPS) ? PACK : 1
    for (int tap = TAPS / PACK * PACK; tap < TAPS; ++tap) {
        add_taps(tap, 1);
    }
    barrier();

    #pragma unroll
    for (int m = 0; m < SLIDE; ++m) {
        lines[team][member * SLIDE + m] = sums[m];
    }
    barrier();
    #pragma unroll
    for (int n = 0; n < SLIDE; ++n) {
        const index_t window = left + n * TEAM + member;
        if (wanted_piece < PIECES && window < X_AXIS.windows) {
            const index_t output = ${k.at.before("spans")} * X_AXIS.windows + window;
            finish(&out[output], lines[team][n * TEAM + member], output, channel);
        }
    }
}

## All are read before any is stored, so that their loads overlap.
inline void stage_piece()
{
    const index_t plane = ${k.at.before("own_filters")};
    wide_t inputs[LINE_TURNS], filter[WEIGHT_TURNS];
    #pragma unroll
    for (int n = 0; n < LINE_TURNS; ++n) {
        const index_t cell = n * TEAM + member, point = left + cell - X_AXIS.before;
        inputs[n] = (n < SLIDE || cell < PIECE + TAPS - 1) && is_inside(X_AXIS, point, false)
            ? x[input_offset(plane, WINDOW_Z, WINDOW_Y, point)] : 0;
    }
    #pragma unroll
    for (int n = 0; n < WEIGHT_TURNS; ++n) {
        filter[n] = n * TEAM + member < TAPS ? weights[channel * TAPS + n * TEAM + member] : 0;
    }
    #pragma unroll
    for (int n = 0; n < LINE_TURNS; ++n) {
        lines[team][n * TEAM + member] = inputs[n];
    }
    #pragma unroll
    for (int n = 0; n < WEIGHT_TURNS; ++n) {
        staged_weights[team][(n * TEAM + member) / PACK].at[member % PACK] = filter[n];
    }
}

## Adds `count` taps from `first` on, and moves the `held` inputs along by as many.
inline void add_taps(const int first, constexpr int count)
{
    #pragma unroll
    for (int n = 0; n < count; ++n) {
        held[SLIDE - 1 + n] = lines[team][member * SLIDE + SLIDE - 1 + first + n];
    }
    const pack_t taps = staged_weights[team][first / PACK];
    #pragma unroll
    for (int n = 0; n < count; ++n) {
        const wide_t weight = count == PACK ? taps.at[n] : staged_weights[team][first / PACK].at[first % PACK];
        #pragma unroll
        for (int m = 0; m < SLIDE; ++m) {
            sums[m] += weight * held[m + n];
        }
    }
    #pragma unroll
    for (int m = 0; m < SLIDE - 1; ++m) {
        held[m] = held[m + count];
    }
}
