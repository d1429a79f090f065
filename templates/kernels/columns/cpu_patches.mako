## im2col into patches on a CPU. A patch has an entry for each channel and tap of one window.
#include "cpu.mako"
#include "squares.mako"
#include "columns/common.mako"
#include "columns/cpu_lines.mako"

## The task's channels, and its windows in one row: each has a `start` and a `size`.
#define CHUNK ${k.channels}
#define RUN ${k.run}
#define SAMPLE ${k.at["samples"]}
#define WINDOW_Z ${k.at["window_z"]}
#define WINDOW_Y ${k.at["window_y"]}
#define IMAGE_COUNT ${k.image_count}

## Where the task's channels start in the patch of a window of its row.
inline index_t chunk_in_patch(const index_t window_x)
{
    return (SAMPLE * WINDOWS + window_at(WINDOW_Z, WINDOW_Y, window_x)) * PATCH_SIZE + CHUNK.start * TAPS;
}

// Reads each entry for a vector of windows, and transposes squares of those into the patches.
kernel unfold_squares()
{
    aligned lane_of(vector_t) tile[${k.room}];  // entries x windows
    <%cpu:each_task>
        const index_t first_plane = SAMPLE * CHANNELS + CHUNK.start, entries = CHUNK.size * TAPS;
        for (index_t j = 0; j < RUN.size; j += LANES) {
            const index_t window_x = RUN.start + j;
            for (index_t tap_z = 0; tap_z < DEEP.taps; ++tap_z) {
                for (index_t tap_y = 0; tap_y < DOWN.taps; ++tap_y) {
                    for (index_t tap_x = 0; tap_x < ACROSS.taps; ++tap_x) {
                        read_tap();
                    }
                }
            }
            const index_t taken = is_multiple(RUN.size, LANES) ? LANES : min(RUN.size - j, LANES);
            const index_t target = chunk_in_patch(window_x);
            if (taken == LANES) {
                write_transposed(&columns[target], PATCH_SIZE, LANES, tile, entries);
            } else {
                write_transposed(&columns[target], PATCH_SIZE, taken, tile, entries);
            }
        }
    </%cpu:each_task>
}

## Puts one tap of each channel into `tile`. Whether it meets the padding is the same for all.
inline void read_tap()
{
    const index_t z = tap_point(DEEP, WINDOW_Z, tap_z), y = tap_point(DOWN, WINDOW_Y, tap_y);
    const index_t x = tap_point(ACROSS, window_x, tap_x);
    const index_t tap = (tap_z * DOWN.taps + tap_y) * ACROSS.taps + tap_x;
    if (is_inside(DEEP, z, true) && is_inside(DOWN, y, true)) {
        const index_t source = first_plane * POINTS + point_at(z, y, x);
        if (is_inside(ACROSS, x, true) && x + (LANES - 1) * ACROSS.stride < ACROSS.size) {
            for (index_t channel = 0; channel < CHUNK.size; ++channel) {
                const index_t offset = source + channel * POINTS;
                // The hardware does not follow the short runs of many channels.
                prefetch(&image[offset] + 128 / sizeof(image[0]));
                store(&tile[(channel * TAPS + tap) * LANES], load_spaced(image_t, &image[offset], ACROSS.stride));
            }
        } else {
            const like(vector_t, index_t) points = x + (like(vector_t, index_t)){LANE} * ACROSS.stride;
            const mask_of(vector_t) is_kept = points >= 0 && points < ACROSS.size;
            for (index_t channel = 0; channel < CHUNK.size; ++channel) {
                const vector_t values = load_clamped(image_t, image, source + channel * POINTS, IMAGE_COUNT, ACROSS.stride);
                const vector_t kept = bit_cast(vector_t, bit_cast(mask_of(vector_t), values) & is_kept);
                store(&tile[(channel * TAPS + tap) * LANES], kept);
            }
        }
    } else {
        for (index_t channel = 0; channel < CHUNK.size; ++channel) {
            store(&tile[(channel * TAPS + tap) * LANES], (vector_t)0);
        }
    }
}

typedef like(vector_t, typeof(image[0])) image_t;

// Lane `n` of the tile's `count` vectors becomes row `n`, for each of `rows` that lie `pitch` apart.
void write_transposed(T *to, const index_t pitch, const index_t rows, const T *tile, const index_t count)
{
    typedef vector_of(T, LANES) values_t;
    if (count < LANES) {
        for (index_t n = 0; n < rows; ++n) {
            for (index_t entry = 0; entry < count; ++entry) {
                to[n * pitch + entry] = tile[entry * LANES + n];
            }
        }
        return;
    }
    for (index_t done = 0; done < count; done += LANES) {
        const index_t entry = min(done, count - LANES);  // the last square overlaps the one before
        values_t square[LANES];
        #pragma unroll
        for (int n = 0; n < LANES; ++n) {
            square[n] = load(values_t, &tile[(entry + n) * LANES]);
        }
        transpose(square);
        #pragma unroll
        for (int n = 0; n < LANES; ++n) {
            if (n < rows) {
                store(&to[n * pitch + entry], square[n]);
            }
        }
    }
}

// Copies each line of each window.
kernel unfold_runs()
{
    <%cpu:each_task>
        for (index_t j = 0; j < RUN.size; ++j) {
            ## In each line, the taps from `begin` to `end` are in the image.
            const index_t x = tap_point(ACROSS, RUN.start + j, 0);
            const index_t begin = ACROSS.pads_start ? min(ceil_div(max(-x, 0), ACROSS.dilation), ACROSS.taps) : 0;
            const index_t end = ACROSS.is_padded
                ? max(min(ceil_div(max(ACROSS.size - x, 0), ACROSS.dilation), ACROSS.taps), begin) : ACROSS.taps;
            index_t target = chunk_in_patch(RUN.start + j);
            for (index_t channel = 0; channel < CHUNK.size; ++channel) {
                const index_t plane = SAMPLE * CHANNELS + CHUNK.start + channel;
                for (index_t tap_z = 0; tap_z < DEEP.taps; ++tap_z) {
                    for (index_t tap_y = 0; tap_y < DOWN.taps; ++tap_y) {
                        copy_line();
                        target += ACROSS.taps;
                    }
                }
            }
        }
    </%cpu:each_task>
}

inline void copy_line()
{
    const index_t z = tap_point(DEEP, WINDOW_Z, tap_z), y = tap_point(DOWN, WINDOW_Y, tap_y);
    const bool has_line = is_inside(DEEP, z, true) && is_inside(DOWN, y, true) && begin < end;
    if (!has_line || end - begin < ACROSS.taps) {
        for (index_t n = 0; n < ACROSS.taps; ++n) {
            columns[target + n] = 0;
        }
    }
    if (has_line) {
        const index_t source = plane * POINTS + point_at(z, y, x + begin * ACROSS.dilation);
        copy_strided(&columns[target + begin], &image[source], end - begin, ACROSS.dilation);
    }
}
