## Depthwise filters over channels-last tensors. A vector holds neighbouring channels. The inline
## functions use the kernel's arrays and its loops' counters.
#include "cpu.mako"
#include "squares.mako"
#include "conv/common.mako"

#define OWN_GROUP 0  // channels are counted across the groups
#define SAMPLE ${k.at["samples"]}
#define TAPS ${k.taps}
#define WIDTH ${k.width}

## The task's channels, and its outputs in one row: each has a `start` and a `size`. Neither ends
## in a part of a block: the last block overlaps the one before.
#define CHUNK ${k.channels}
#define RUN ${k.run}

// Sums vectors of channels, for ${k.width} output${"s that share their inputs" if k.width > 1 else ""} at a time.
kernel channels()
{
    aligned wide_t transposed[${k.room}];  // the chunk's weights: vectors x taps x lanes
    index_t held = -1;  // where that chunk starts
    if (${k.is_one_chunk}) {
        transpose_weights();
    }
    <%cpu:each_task>
        if (!${k.is_one_chunk} && held != CHUNK.start) {
            held = CHUNK.start;
            transpose_weights();
        }
        for (index_t j = 0; j < RUN.size; j += WIDTH) {
            const index_t left = RUN.start + last_overlaps(j, WIDTH, RUN.size);
            for (index_t done = 0; done < CHUNK.size; done += LANES) {
                const index_t channel = CHUNK.start + last_overlaps(done, LANES, CHUNK.size);
                sum_outputs();
            }
        }
    </%cpu:each_task>
}

inline void transpose_weights()
{
    for (index_t done = 0; done < CHUNK.size; done += LANES) {
        const index_t source = (CHUNK.start + last_overlaps(done, LANES, CHUNK.size)) * TAPS;
        ## Squares of taps, and then those that are left over.
        for (index_t tap = 0; tap + LANES <= TAPS; tap += LANES) {
            vector_t square[LANES];
            #pragma unroll
            for (int n = 0; n < LANES; ++n) {
                square[n] = load(vector_t, &weights[source + n * TAPS + tap]);
            }
            transpose(square);
            #pragma unroll
            for (int n = 0; n < LANES; ++n) {
                store(&transposed[done * TAPS + (tap + n) * LANES], square[n]);
            }
        }
        for (index_t tap = TAPS / LANES * LANES; tap < TAPS; ++tap) {
            store(&transposed[done * TAPS + tap * LANES], load(vector_t, &weights[source + tap], TAPS));
        }
    }
}

## Sums and writes WIDTH outputs from `left`, for the vector from `channel`.
inline void sum_outputs()
{
    vector_t sums[WIDTH];
    #pragma unroll
    for (int m = 0; m < WIDTH; ++m) {
        sums[m] = HAS_BIAS ? load(vector_t, &bias[channel]) : 0;
    }
    #pragma unroll 1
    for (index_t nz = 0; nz < ALONG_Z.count; ++nz) {
        #pragma unroll 1
        for (index_t ny = 0; ny < ALONG_Y.count; ++ny) {
            const index_t point_z = ALONG_Z.at(nz), point_y = ALONG_Y.at(ny);
            const bool has_line = has_point(Z_AXIS, point_z) && has_point(Y_AXIS, point_y);
            const index_t first_weight = done * TAPS + tap_offset(0, ALONG_Z.tap_at(nz), ALONG_Y.tap_at(ny), 0) * LANES;
            if (${k.shares}) {
                add_shared_line();
            } else {
                add_line();
            }
        }
    }
    #pragma unroll
    for (int m = 0; m < WIDTH; ++m) {
        const index_t output = output_offset(plane_out(SAMPLE, channel), WINDOW_Z, WINDOW_Y, left + m);
        store_result(&out[output], sums[m], output, channel, 1);
    }
}

inline void add_line()
{
    const auto across = TAPS_ON(SPEC_X, left);
    for (index_t nx = 0; nx < across.count; ++nx) {
        const index_t point_x = across.at(nx);
        const vector_t value = has_line && has_point(X_AXIS, point_x)
            ? load(vector_t, &x[input_offset(plane_in(SAMPLE, channel), point_z, point_y, point_x)]) : 0;
        sums[0] += load(vector_t, &transposed[first_weight + across.tap_at(nx) * LANES]) * value;
    }
}

## Loads each input once. Only the few at either end can be in the padding.
inline void add_shared_line()
{
    vector_t taps[X_AXIS.taps];
    #pragma unroll
    for (int tx = 0; tx < X_AXIS.taps; ++tx) {
        taps[tx] = in_register(load(vector_t, &transposed[first_weight + tx * LANES]));
    }
    if (has_line) {
        const index_t first_x = point_of(X_AXIS, left, 0);
        ## In 32 bits, GCC would work out each load's address afresh.
        const int64_t source = input_offset(plane_in(SAMPLE, channel), point_z, point_y, first_x);
        #pragma unroll
        for (int n = 0; n < X_AXIS.span_of(WIDTH); ++n) {
            const bool is_safe = n >= ${k.safe_inputs.start} && n < ${k.safe_inputs.stop};
            const vector_t value = in_register(!X_AXIS.is_padded || is_safe || is_inside(X_AXIS, first_x + n, true)
                ? load(vector_t, &x[source + n * INPUT_STEP]) : 0);
            #pragma unroll
            for (int tx = 0; tx < X_AXIS.taps; ++tx) {
                const int origin = n - tx * X_AXIS.dilation;  // of this tap's window
                if (origin >= 0 && origin % X_AXIS.stride == 0 && origin / X_AXIS.stride < WIDTH) {
                    sums[origin / X_AXIS.stride] += taps[tx] * value;
                }
            }
        }
    } else {
        // The padding is zeros, which an infinite weight turns into NaN.
        vector_t padding = 0;
        #pragma unroll
        for (int tx = 0; tx < X_AXIS.taps; ++tx) {
            padding += taps[tx] * 0;
        }
        #pragma unroll
        for (int m = 0; m < WIDTH; ++m) {
            sums[m] += padding;
        }
    }
}
