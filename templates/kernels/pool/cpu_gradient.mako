## Gradients on a CPU that do not gather each point's windows.
#include "cpu.mako"
#include "sums.mako"
#include "phases.mako"
#include "pool/cpu_common.mako"

## A band is some whole slabs of SLAB points, with PITCH channels of each. Where a branch would
## often mispredict, the maxima outside it are added to SPARE points past its end.
#define SLAB ${k.slab}
#define PITCH ${k.pitch}
#define SPARE ${k.spare}

// Adds the gradients of the windows over a band of points, in order, and writes it once.
kernel bands()
{
    wide_t totals[CAPACITY], carries[CAPACITY];  // the points of the largest band
    typeof(out[0]) staged[CAPACITY];
    <%cpu:each_task>
        const index_t start = ${k.first_slab} * SLAB, size = ${k.slabs.size} * SLAB;
        for (index_t n = 0; n < (size + SPARE) * PITCH; ++n) {
            totals[n] = 0;
            carries[n] = 0;
        }
        <%sums:nest loops="${k.nest.loops}">
            #pragma unroll ${k.p.channels == 1} ? UNROLL : 0
            for (index_t n = ${k.windows[0]}; n < ${k.windows[1]}; ++n) {
                for (index_t m = 0; m < RUN.size; ++m) {
                    const index_t source = n * CHANNELS + RUN.start + m;
                    const uint64_t place = (uint64_t)indices[source] - start;
                    if (SPARE) {
                        const index_t cell = min(place, (uint64_t)(size + n % SPARE));
                        take(&totals[cell * PITCH + m], &carries[cell * PITCH + m], grad[source]);
                    } else if (place < (uint64_t)size) {
                        take(&totals[place], &carries[place], grad[source]);
                    }
                }
            }
        </%sums:nest>
        const index_t output = (PLANE * POINTS + start) * CHANNELS + RUN.start;
        if (${k.chunks} != 1) {
            for (index_t n = 0; n < size; ++n) {
                for (index_t m = 0; m < RUN.size; ++m) {
                    out[output + n * CHANNELS + m] = totals[n * PITCH + m];
                }
            }
        } else if (is_half(out[0])) {
            for (index_t n = 0; n < size * PITCH; n += LANES) {
                store(&staged[n], load(vector_t, &totals[n]));
            }
            write_out(&out[output], staged, size * PITCH);
        } else {
            write_out(&out[output], totals, size * PITCH);
        }
    </%cpu:each_task>
}

// Sums the rows of windows over a row of points into one private row, and spreads that.
kernel spread()
{
    wide_t row[CAPACITY];  // the windows over a chunk, and two vectors more
    <%cpu:staged_tasks>
        ## `row` has `held` windows from `lowest`, with zeros for those that do not exist.
        const index_t lowest = (RUN.start + ACROSS.before) / ACROSS.stride - ceil_div(ACROSS.extent, ACROSS.stride);
        const index_t held = (RUN.size + ACROSS.extent) / ACROSS.stride + LANES + 4;
        const index_t begin = max(lowest, 0), end = min(lowest + held, ACROSS.windows);
        for (index_t n = 0; n < held; ++n) {
            row[n] = 0;
        }
        add_lines(row, lowest, begin, end);
        stage_by_phase(${k.at.before("chunks")} * ACROSS.size + RUN.start, true);
    </%cpu:staged_tasks>
}

## For `stage_by_phase`, from the kernel's `row`.
inline void add_term(vector_t *sum, constexpr bool may_lack, const index_t tap, const index_t window)
{
    *sum += load(vector_t, &row[window - lowest]);
}

// Divides and rounds each window's gradient once, and repeats it over the window.
kernel repeats()
{
    typeof(out[0]) staged[CAPACITY];  // one row of a run of windows
    <%cpu:each_task>
        const index_t window_z = ${k.at["window_z"]}, window_y = ${k.at["window_y"]};
        const index_t source = (PLANE * WINDOWS + window_at(window_z, window_y, RUN.start)) * CHANNELS;
        for (index_t j = 0; j < RUN.size; ++j) {
            if (CHANNELS >= LANES) {
                #pragma unroll UNROLL
                for (index_t done = 0; done < CHANNELS; done += LANES) {
                    const index_t m = overlapping(done, CHANNELS);
                    look_ahead(&grad[source + j * CHANNELS + m]);
                    repeat_share(vector_t, j, m);
                }
            } else {
                for (index_t m = 0; m < CHANNELS; ++m) {
                    repeat_share(wide_t, j, m);
                }
            }
        }
        ## For each tap `nz` and `ny`:
        <%sums:nest loops="${k.tap_loops}">
            const index_t z = window_z * DEEP.taps + nz, y = window_y * DOWN.taps + ny;
            const index_t point = point_at(z, y, RUN.start * ACROSS.taps);
            write_out(&out[(PLANE * POINTS + point) * CHANNELS], staged, RUN.size * ACROSS.taps * CHANNELS);
        </%sums:nest>
    </%cpu:each_task>
}

## Stages channel `m` of window `j` from the kernel's `source`, or a vector of channels from there.
inline void repeat_share(typename T, const index_t j, const index_t m)
{
    const T share = load(T, &grad[source + j * CHANNELS + m]) / (wide_t)${k.p.divisor_or(k.p.g.taps)};
    const like(T, typeof(out[0])) rounded = share;
    for (index_t tap = 0; tap < ACROSS.taps; ++tap) {
        store(&staged[(j * ACROSS.taps + tap) * CHANNELS + m], rounded);
    }
}
