## For rows too short to fill a vector. A patch is the inputs of one window, in the weights' order,
## and vectors run along it. The inline functions use the kernel's arrays.
#include "cpu.mako"
#include "conv/common.mako"

## The task's windows and filters: each has a `start` and a `size`.
#define RUN ${k.run}
#define CHUNK ${k.filters}
#define WAYS ${k.ways}  // patches in registers
#define PITCH ${k.pitch}  // from one patch to the next
#define LONGEST ${k.longest_run}  // of a patch, that the lanes add plainly

// Copies the inputs of some windows, and takes ${k.block} x ${k.ways} dot products with the filters at a time.
kernel dots()
{
    aligned wide_t patches[${k.room}];
    index_t outputs[${k.most_windows}];  // of each window, for the first filter
    <%cpu:each_task>
        for (index_t n = 0; n < RUN.size; ++n) {
            const index_t window = RUN.start + n;
            const auto at = WINDOW_AT(window);
            const index_t image = image_of(at.sample);
            outputs[n] = output_offset(plane_out(image, 0), at.z, at.y, at.x);
            copy_patch(n, image, at);
        }
        for (index_t done = 0; done < CHUNK.size; done += BLOCK) {
            const index_t taken = min(CHUNK.size - done, BLOCK);
            for (index_t j = 0; j < RUN.size; j += WAYS) {
                wide_t sums[BLOCK][WAYS] = {{0}};
                for (index_t first = 0; first < FILTER_SIZE; first += LONGEST) {
                    const index_t end = first + min(FILTER_SIZE - first, LONGEST);
                    multiply(done, j, first, end);
                }
                for (index_t m = 0; m < taken; ++m) {
                    const index_t filter = CHUNK.start + done + m, channel = channel_of(filter);
                    for (index_t n = 0; n < min(RUN.size - j, WAYS); ++n) {
                        if (!is_multiple(FILTER_SIZE, LANES)) {
                            for (index_t i = FILTER_SIZE / LANES * LANES; i < FILTER_SIZE; ++i) {
                                sums[m][n] += weights[channel * FILTER_SIZE + i]
                                    * patches[(j + n) * PITCH + i];
                            }
                        }
                        const index_t output = outputs[j + n] + filter * (CHANNELS_LAST ? 1 : WINDOWS);
                        finish(&out[output], sums[m][n], output, channel);
                    }
                }
            }
        }
    </%cpu:each_task>
}

## Copies the inputs of the window `at` into patch `n`.
inline void copy_patch(const index_t n, const index_t image, auto at)
{
    #pragma unroll 1
    for (index_t tz = 0; tz < Z_AXIS.taps; ++tz) {
        const index_t point_z = point_of(Z_AXIS, at.z, tz);
        #pragma unroll 1
        for (index_t ty = 0; ty < Y_AXIS.taps; ++ty) {
            const index_t point_y = point_of(Y_AXIS, at.y, ty);
            #pragma unroll 1
            for (index_t tx = 0; tx < X_AXIS.taps; ++tx) {
                const index_t point_x = point_of(X_AXIS, at.x, tx);
                const index_t target = n * PITCH + tap_offset(0, tz, ty, tx);
                if (has_input(point_z, point_y, point_x)) {
                    const index_t source = input_offset(plane_in(image, 0), point_z, point_y, point_x);
                    for (index_t m = 0; m < INPUTS; ++m) {
                        patches[target + m * ${k.p.g.taps}] = x[source + m * (CHANNELS_LAST ? 1 : POINTS)];
                    }
                } else {
                    for (index_t m = 0; m < INPUTS; ++m) {
                        patches[target + m * ${k.p.g.taps}] = 0;
                    }
                }
            }
        }
    }
}

## Adds to `sums` the products of the filters from `done` and the patches from `j`, over the whole
## vectors between `first` and `end`.
inline void multiply(const index_t done, const index_t j, const index_t first, const index_t end)
{
    vector_t block[BLOCK][WAYS];
    #pragma unroll
    for (index_t m = 0; m < BLOCK; ++m) {
        #pragma unroll
        for (index_t n = 0; n < WAYS; ++n) {
            block[m][n] = 0;
        }
    }
    for (index_t i = first; i + LANES <= end; i += LANES) {
        #pragma unroll
        for (index_t m = 0; m < BLOCK; ++m) {
            const index_t place = channel_of(existing(CHUNK.start + done + m, BLOCK)) * FILTER_SIZE + i;
            prefetch(&weights[place] + ${k.ahead_bytes} / sizeof(weights[0]));
            const vector_t weight = load(vector_t, &weights[place]);
            #pragma unroll
            for (index_t n = 0; n < WAYS; ++n) {
                block[m][n] += weight * load(vector_t, &patches[min(j + n, RUN.size - 1) * PITCH + i]);
            }
        }
    }
    #pragma unroll
    for (index_t m = 0; m < BLOCK; ++m) {
        #pragma unroll
        for (index_t n = 0; n < WAYS; ++n) {
            const wide_t sum = fold_lanes(${k.sum}, block[m][n]);
            sums[m][n] = surely(FILTER_SIZE <= LONGEST) ? sum : sums[m][n] + sum;
        }
    }
}
