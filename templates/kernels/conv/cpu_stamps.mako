## A transposed convolution of short rows by long filters. Vectors run along the taps.
#include "cpu.mako"
#include "sums.mako"
#include "conv/common.mako"

## The task's part of one row of outputs, and the inputs whose taps reach it.
#define RUN ${k.run}
#define FIRST_INPUT ${k.inputs[0]}
#define END_INPUT ${k.inputs[1]}

// Each input adds a row of the filter, times itself, to the outputs from its own on.
kernel stamps()
{
    aligned wide_t totals[${k.capacity}];
    wide_t settled[${k.capacity}];  // the earlier part of very long sums
    <%cpu:each_task>
        const index_t image = ${k.image_before("filters")}, filter = ${k.at["filters"]};
        for (index_t n = 0; n < RUN.size; ++n) {
            totals[n] = 0;
            settled[n] = 0;
        }
        index_t terms = 0;
        for (index_t nz = 0; nz < ALONG_Z.count; ++nz) {
            for (index_t ny = 0; ny < ALONG_Y.count; ++ny) {
                const bool has_line = has_point(Z_AXIS, ALONG_Z.at(nz)) && has_point(Y_AXIS, ALONG_Y.at(ny));
                for (index_t channel = 0; channel < INPUTS; ++channel) {
                    const index_t row = weight_offset(filter, channel, ALONG_Z.tap_at(nz), ALONG_Y.tap_at(ny), 0);
                    if (has_line) {
                        const index_t line = input_offset(plane_in(image, channel), ALONG_Z.at(nz), ALONG_Y.at(ny), 0);
                        stamp_line();
                    }
                    if (!are_finite(vector_t, &weights[row], SPEC_X.taps)) {
                        meet_padding();
                    }
                }
            }
        }
        const index_t output = output_offset(plane_out(image, filter), WINDOW_Z, WINDOW_Y, RUN.start);
        for (index_t n = 0; n < RUN.size; ++n) {
            const wide_t sum = HAS_LONG_SUMS ? settled[n] + totals[n] : totals[n];
            finish(&out[output + n * OUTPUT_STEP], sum, output + n * OUTPUT_STEP, channel_of(filter));
        }
    </%cpu:each_task>
}

## These add to the kernel's `totals` what its `line` of the input and its `row` of weights give.

inline void stamp_line()
{
    for (index_t point = FIRST_INPUT; point < END_INPUT; ++point) {
        const wide_t value = x[line + point * INPUT_STEP];
        const index_t start = point * SPEC_X.stride - SPEC_X.before - RUN.start;
        const index_t end = min(RUN.size - start, SPEC_X.taps);
        index_t tap = max(-start, 0);
        for (; tap + LANES <= end; tap += LANES) {
            const vector_t weight = load(vector_t, &weights[row + tap]);
            store(&totals[start + tap], load(vector_t, &totals[start + tap]) + value * weight);
        }
        for (; tap < end; ++tap) {
            totals[start + tap] += value * weights[row + tap];
        }
        if (HAS_LONG_SUMS && ++terms == ${k.block_terms}) {
            terms = 0;
            for (index_t n = 0; n < RUN.size; ++n) {
                settle(&settled[n], &totals[n]);
            }
        }
    }
}

inline void meet_padding()
{
    // Beyond the input are zeros, which such a weight turns into NaN.
    for (index_t tap = 0; tap < SPEC_X.taps; ++tap) {
        const wide_t product = (wide_t)weights[row + tap] * 0;
        for (index_t n = 0; product != 0 && n < RUN.size; ++n) {
            const index_t start = RUN.start + n + SPEC_X.before - tap;
            const bool has_input = has_line && start >= 0 && start / SPEC_X.stride < SPEC_X.windows;
            totals[n] += start % SPEC_X.stride == 0 && !has_input ? product : 0;
        }
    }
}

// Of at least a vector of values.
bool are_finite(typename V, const T *values, const index_t count)
{
    auto is_odd = load(V, values + count - lanes(V)) * 0 != 0;
    for (index_t n = 0; n + lanes(V) <= count; n += lanes(V)) {
        is_odd |= load(V, values + n) * 0 != 0;
    }
    return !any(is_odd);
}
