## Depthwise filters over channels-last tensors. A pack holds neighbouring channels. The inline
## functions use the kernel's variables.
#include "sums.mako"
#include "conv/common.mako"

#define OWN_GROUP 0  // channels are counted across the groups
#define SAMPLE ${k.at["samples"]}
#define PACK lanes(pack_t)
#define TAPS ${k.taps}
#define WIDTH ${k.width}
#define SPAN X_AXIS.span_of(WIDTH)  // of inputs, under a thread's outputs
#define EARLY_LINES ${k.early_lines}  // that are loaded while the weights are: all, or none
#define BATCH ${k.batch}  // of weights, that a thread loads at once
#define ROW_OUTPUTS ${k.row_outputs}

## A group takes SIDE of the PACKS of channels, at GROUP_PLACES of the PLACES.
#define PACKS ${k.packs}
#define SIDE ${k.side}
#define PLACES ${k.places}
#define GROUP_PLACES ${k.group_places}

typedef ${k.wide_pack} weights_t;
typedef ${k.held_pack} held_t;  // a pack of inputs, as it is loaded

// Sums ${k.pack.size} channel${"s" if k.pack.size > 1 else ""} of ${k.width} output${"s that share their inputs" if k.width > 1 else ""}, with the weights transposed in shared memory.
kernel channels()
{
    shared weights_t transposed[${k.capacity}];  // taps x packs
    const index_t task = group_id, thread = local_id;
    const index_t first_pack = ${k.group_at["chunks"]} * SIDE;
    const index_t own_place = divide(thread, SIDE), own_pack = thread - own_place * SIDE;
    const index_t wanted_place = ${k.group_at["tiles"]} * GROUP_PLACES + own_place;
    const bool exists = wanted_place < PLACES && (is_multiple(GROUP_SIZE, SIDE) || own_place < GROUP_PLACES)
        && (is_multiple(PACKS, SIDE) || first_pack + own_pack < PACKS);
    const index_t place = min(wanted_place, PLACES - 1), left = ${k.at["runs"]} * WIDTH;
    const index_t channel = (is_multiple(PACKS, SIDE) ? first_pack + own_pack : min(first_pack + own_pack, PACKS - 1)) * PACK;
    const index_t plane = plane_in(SAMPLE, PACK > 1 ? channel : divide(channel, FILTERS));
    held_t early[max(EARLY_LINES, 1)][EARLY_LINES ? SPAN : 1];
    #pragma unroll
    for (int ny = 0; ny < EARLY_LINES; ++ny) {
        load_line(early[ny], ALONG_Z.at(0), ALONG_Y.at(ny));
    }
    transpose_weights();
    barrier();
    if (!exists) {
        return;
    }

    wide_t sums[WIDTH][PACK] = {{0}};
    ## For each `nz` and `ny`.
    <%sums:nest loops="${k.lines}">
        const index_t point_z = ALONG_Z.at(nz), point_y = ALONG_Y.at(ny);
        const index_t first_tap = tap_offset(0, ALONG_Z.tap_at(nz), ALONG_Y.tap_at(ny), 0);
        if (EARLY_LINES) {
            add_shared_line(early[ny]);
        } else if (${k.can_share}) {
            held_t values[SPAN];
            load_line(values, point_z, point_y);
            add_shared_line(values);
        } else {
            add_line();
        }
    </%sums:nest>
    #pragma unroll
    for (int n = 0; n < WIDTH; ++n) {
        if (is_multiple(ROW_OUTPUTS, WIDTH) || left + n < ROW_OUTPUTS) {
            const index_t output = output_offset(plane_out(SAMPLE, channel), WINDOW_Z, WINDOW_Y, left + n);
            finish_pack(pack_t, sums[n], 0, output, channel);
        }
    }
}

inline void transpose_weights()
{
    const index_t total = SIDE * PACK * TAPS, source = first_pack * PACK * TAPS;
    const index_t end = is_multiple(PACKS, SIDE) ? source + total : min(source + total, PACKS * PACK * TAPS);
    #pragma unroll 1
    for (index_t first = 0; first < total; first += GROUP_SIZE * BATCH) {
        typeof(weights[0]) loaded[BATCH];
        #pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            loaded[n] = weights[min(source + first + n * GROUP_SIZE + thread, end - 1)];
        }
        #pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            const index_t i = first + n * GROUP_SIZE + thread, own = divide(i, TAPS), tap = i - own * TAPS;
            if (i < total) {
                transposed[tap * SIDE + own / PACK].at[own % PACK] = loaded[n];
            }
        }
    }
}

inline wide_t member_of(auto held, const int m)
{
    return lanes(held_t) == PACK ? held.at[m] : (typeof(x[0]))(bits16_t)(held.at[m / 2] >> m % 2 * 16);
}

inline void add_line()
{
    const auto across = TAPS_ON(SPEC_X, left);
    for (index_t nx = 0; nx < across.count; ++nx) {
        const index_t point_x = across.at(nx);
        const held_t values = has_input(point_z, point_y, point_x)
            ? load(held_t, (const lane_of(held_t) *)&x[input_offset(plane, point_z, point_y, point_x)]) : 0;
        const weights_t tap = transposed[(first_tap + across.tap_at(nx)) * SIDE + own_pack];
        #pragma unroll
        for (int m = 0; m < PACK; ++m) {
            sums[0][m] += tap.at[m] * pinned(member_of(values, m));
        }
    }
}

inline void load_line(held_t *values, const index_t point_z, const index_t point_y)
{
    const bool has_line = has_point(Z_AXIS, point_z) && has_point(Y_AXIS, point_y);
    #pragma unroll
    for (int n = 0; n < SPAN; ++n) {
        const index_t point_x = point_of(X_AXIS, left, 0) + n;
        values[n] = has_line && is_inside(X_AXIS, point_x, is_multiple(ROW_OUTPUTS, WIDTH))
            ? load(held_t, (const lane_of(held_t) *)&x[input_offset(plane, point_z, point_y, point_x)]) : 0;
    }
}

inline void add_shared_line(const held_t *values)
{
    #pragma unroll
    for (int tx = 0; tx < X_AXIS.taps; ++tx) {
        const weights_t tap = transposed[(first_tap + tx) * SIDE + own_pack];
        #pragma unroll
        for (int n = 0; n < WIDTH; ++n) {
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                sums[n][m] += tap.at[m] * pinned(member_of(values[n * X_AXIS.stride + tx * X_AXIS.dilation], m));
            }
        }
    }
}
