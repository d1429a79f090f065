## Separable pools: the lines under a row of windows are pooled into `row`, and that is pooled along.
## For indices, `row_at` has where the line of each maximum in `row` starts.
#include "cpu.mako"
#include "windows.mako"
#include "pool/cpu_common.mako"
#include "pool/forward.mako"

typedef like(vector_t, index_t) offsets_t;
#define RESULTS ${k.results}

## Whether a vector's lanes are windows, and not one window's channels.
#define IS_PLANAR ${k.p.channels == 1}

## What is loaded or stored for each output cannot overrun, as a vector would.
#define HAS_EXACT_PASS ${bool(k.p.post_ops)} || TRACKS

## Whether the windows of one row have different divisors.
#define DIVISOR_VARIES AVERAGES && !HAS_FIXED_DIVISOR && (COUNTS_PADDING ? ACROSS.overhangs : ACROSS.is_padded)
#define HAS_FIXED_DIVISOR ${k.p.fixed_divisor is not None}
#define COUNTS_PADDING ${k.p.counts_padding}

// Pools the rows under a row of windows into one private row, and then pools along that.
kernel rows()
{
    wide_t row[CAPACITY] = {0};  // a chunk's points; a stray subnormal past them would be slow
    index_t row_at[CAPACITY], places[RESULTS];
    wide_t results[RESULTS];  // a chunk's outputs, and one vector more
    wide_t divisors[RESULTS] = {0};
    index_t divisors_from = -1;
    <%cpu:staged_tasks>
        ## `row` has `span` points from `start`, of which those from `low` to `high` are not padding.
        const index_t start = tap_point(ACROSS, RUN.start, 0);
        const index_t span = (RUN.size - 1) * ACROSS.stride + ACROSS.extent;
        const index_t low = ACROSS.pads_start ? max(min(-start, span), 0) : 0;
        const index_t high = ACROSS.is_padded ? max(min(ACROSS.size - start, span), low) : span;
        const index_t source = (PLANE * POINTS + start + low) * CHANNELS;
        const index_t elements = (high - low) * CHANNELS;
        pad_row(0, low);
        fill_row(source, low * CHANNELS, elements);
        pad_row(high, span);
        wide_t doubled[RESULTS];
        if (${k.doubles}) {
            pool_by_doubling(doubled, span);
        }
        if (DIVISOR_VARIES && divisors_from != RUN.start) {
            divisors_from = RUN.start;
            for (index_t j = 0; j < RUN.size; ++j) {
                divisors[j] = ${k.p.count_along}(ACROSS, RUN.start + j);
            }
        }

        const index_t output = (${k.at.before("chunks")} * ACROSS.windows + RUN.start) * CHANNELS;
        make_room(output, RUN.size * CHANNELS + LANES);
        for (index_t j = 0; j < RUN.size; j += IS_PLANAR ? LANES : 1) {
            for (index_t m = 0; m < CHANNELS; m += LANES) {
                pool_vector(j, m);
            }
        }
        if (HAS_EXACT_PASS) {
            for (index_t j = 0; j < RUN.size; ++j) {
                for (index_t m = 0; m < CHANNELS; ++m) {
                    const index_t n = j * CHANNELS + m;
                    store_output(&staged[filled + n], results[n], output + n, m);
                    if (TRACKS) {
                        store_index(output + n, m, places[n]);
                    }
                }
            }
        }
        filled += RUN.size * CHANNELS;
    </%cpu:staged_tasks>
}

// Pools the rows under a row of windows into one private row, and then pools along that.
kernel adaptive_rows()
{
    wide_t row[CAPACITY];
    index_t row_at[CAPACITY];
    <%cpu:each_task>
        fill_row(PLANE * POINTS, 0, ACROSS.size);
        for (index_t j = 0; j < ACROSS.windows; ++j) {
            const auto along = ${k.points_of}(ACROSS, j);
            const index_t output = task * ACROSS.windows + j;
            wide_t pooled = row[along.first], carry = 0;
            for (index_t n = 1; n < along.count; ++n) {
                take(&pooled, &carry, row[along.first + n]);
            }
            if (TRACKS) {
                index_t best_at = POINTS;
                for (index_t n = 0; n < along.count; ++n) {
                    const index_t point = along.first + n;
                    best_at = wins(FOLD, pooled, row[point]) ? best_at : min(best_at, row_at[point] + point);
                }
                store_index(output, 0, best_at);
            }
            store_window(&out[output], pooled, DIVISOR_AT(j), output, 0);
        }
    </%cpu:each_task>
}

## The rest use the kernel's arrays.

inline void pad_row(const index_t begin, const index_t end)
{
    for (index_t n = begin * CHANNELS; n < end * CHANNELS; n += LANES) {
        store(&row[n], (vector_t)identity(FOLD));
        store(&row_at[n], (offsets_t)-1);
    }
}

## Pools `count` elements of each line, from `source` if that were the plane's first, to `target`.
inline void fill_row(const index_t source, const index_t target, const index_t count)
{
    if (count < LANES) {
        for (index_t n = 0; n < count; ++n) {
            pool_down(wide_t, false, source + n, target + n);
        }
    } else if (${k.nest.is_interior}) {
        fill_in_vectors(true, source, target, count);
    } else {
        fill_in_vectors(false, source, target, count);
    }
}

inline void fill_in_vectors(constexpr bool is_interior, index_t source, index_t target, index_t count)
{
    #pragma unroll UNROLL
    for (index_t done = 0; done < count; done += LANES) {
        const index_t n = overlapping(done, count);
        pool_down(vector_t, is_interior, source + n, target + n);
    }
}

inline void pool_down(typename T, constexpr bool is_interior, index_t source, index_t target)
{
    T pooled = identity(FOLD), carry = 0;
    like(T, index_t) best_at = -1;
    <%windows:each nest="${k.nest}" is_interior="is_interior">
        const index_t line = THIS_LINE * ACROSS.size;
        if (lanes(T) > 1) {
            look_ahead(&x[source + line * CHANNELS]);
        }
        const T value = load(T, &x[source + line * CHANNELS]);
        take_point(&pooled, &carry, &best_at, value, line);
    </%windows:each>
    store(&row[target], pooled);
    store(&row_at[target], best_at);
}

## Leaves in `windows` each window of `row`, from a number of passes that is the log of its taps.
inline void pool_by_doubling(wide_t *windows, const index_t span)
{
    const index_t step = ACROSS.dilation * CHANNELS;
    for (index_t bit = 1, done = 0; bit <= ACROSS.taps; bit *= 2) {
        // Each element of `row` now stands for `bit` taps.
        if (ACROSS.taps & bit) {
            for (index_t n = 0; n < RUN.size * CHANNELS; n += LANES) {
                vector_t part = load(vector_t, &row[n + done * step]);
                if (done) {
                    part = FOLD(part, load(vector_t, &windows[n]));
                }
                store(&windows[n], part);
            }
            done += bit;
        }
        for (index_t n = 0; bit * 2 <= ACROSS.taps && n < span * CHANNELS - bit * step; n += LANES) {
            const vector_t next = load(vector_t, &row[n + bit * step]);
            store(&row[n], FOLD(load(vector_t, &row[n]), next));
        }
    }
}

## Works out the vector of outputs from window `j` and channel `m` of the run at `output`.
inline void pool_vector(const index_t j, const index_t m)
{
    const index_t n = j * CHANNELS + m, lane_step = IS_PLANAR ? ACROSS.stride : 1;
    vector_t pooled;
    if (${k.doubles}) {
        pooled = load(vector_t, &doubled[n]);
    } else if (TRACKS) {
        pooled = identity(FOLD);
        offsets_t best_at = -1;
        for (index_t tap = 0; tap < ACROSS.taps; ++tap) {
            const index_t point = j * ACROSS.stride + tap * ACROSS.dilation;
            const vector_t value = load(vector_t, &row[point * CHANNELS + m], lane_step);
            const offsets_t line = load(offsets_t, &row_at[point * CHANNELS + m], lane_step);
            const offsets_t place = line + (IS_PLANAR ? (offsets_t){LANE} * lane_step : 0) + (start + point);
            const offsets_t if_tied = line < 0 ? best_at : best_at < 0 ? place : min(best_at, place);
            best_at = wins(FOLD, pooled, value) ? best_at : if_tied;
            best_at = wins(FOLD, value, pooled) ? place : best_at;
            pooled = FOLD(pooled, value);
        }
        store(&places[n], best_at);
    } else {
        pooled = load(vector_t, &row[j * ACROSS.stride * CHANNELS + m], lane_step);
        vector_t carry = 0;
        #pragma unroll is_baked(ACROSS.taps) && ACROSS.taps <= 16 ? ACROSS.taps : 0
        for (index_t tap = 1; tap < ACROSS.taps; ++tap) {
            const index_t point = j * ACROSS.stride + tap * ACROSS.dilation;
            take(&pooled, &carry, load(vector_t, &row[point * CHANNELS + m], lane_step));
        }
    }
    vector_t result;
    if (DIVISOR_VARIES) {
        result = pooled / (load(vector_t, &divisors[j], IS_PLANAR ? 1 : 0) * (wide_t)DIVISOR_AT());
    } else {
        result = result_of(pooled, DIVISOR_AT(j));
    }
    if (MENDS) {
        mend(&result, pooled, output + n);
    }
    store(HAS_EXACT_PASS ? &results[n] : &staged[filled + n], result);
}
