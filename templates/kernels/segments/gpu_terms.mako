## What a thread does with its pack of columns, for which it has an array of states.
#include "segments/common.mako"

#define HAS_FACTORS ${k.has_factors}

inline void clear(state_t *states)
{
    #pragma unroll
    for (int m = 0; m < lanes(pack_t); ++m) {
        states[m] = no_inputs(wide_t);
    }
}

inline void copy(state_t *to, const state_t *states)
{
    #pragma unroll
    for (int m = 0; m < lanes(pack_t); ++m) {
        to[m] = states[m];
    }
}

## An entry's weight. In the gradient of a mean, it is divided by the length of the entry's segment.
inline weight_t factor_of(const index_t entry, const index_t row)
{
    return IS_MEAN && !IS_FORWARD ? share_of(weight_of(entry), 1, entry, row, 0, 0) : weight_of(entry);
}

## Loads a pack from each of `count` rows of `data`, or of a gradient's `grad`. A row below 0 gives zeros.
inline void load_rows(pack_t *values, const index_t *rows, constexpr int count, const index_t column)
{
    if (!IS_QUANTISED) {
        #pragma unroll
        for (int n = 0; n < count; ++n) {
            values[n] = rows[n] >= 0 ? source_values(pack_t, rows[n], column) : 0;
        }
    } else {
        ## A branch around each unpacking would make the loads take turns.
        if (ROWS > 0) {
            #pragma unroll
            for (int n = 0; n < count; ++n) {
                values[n] = source_values(pack_t, max(rows[n], 0), column);
            }
        }
        zero_where_missing(values, rows, count);
    }
}

## Takes the `values` that an entry of `run` read from `row`. Entries come in rising order.
inline void take_entry(state_t *states, const pack_t values, const weight_t factor, const index_t entry,
                       const index_t row, const index_t run, const index_t column)
{
    if (!is_ignored(row)) {
        #pragma unroll
        for (int m = 0; m < lanes(pack_t); ++m) {
            wide_t term;
            if (IS_MEAN && !IS_FORWARD) {
                term = factor * values.at[m];
            } else {
                find_term(&term, values.at[m], factor, entry, row, run, column + m);
            }
            take_term(&states[m], term, entry);
        }
    }
}

## A thread takes too few terms to need a carry.
inline void take_term(state_t *state, const wide_t term, const index_t entry)
{
    if (HAS_ARG) {
        const bool is_first = state->best_at == identity(${k.combiner.answer});
        state->best_at = is_first || wins(FOLD, term, state->best) ? entry : state->best_at;
        state->best = FOLD(state->best, term);
    } else if (IS_SOFT && IS_FORWARD) {
        take_exponential(state, term);
    } else {
        state->${k.combiner.fold.name} = FOLD(state->${k.combiner.fold.name}, term);
    }
}

inline void merge_plainly(state_t *state, const state_t other)
{
    if (${len(k.combiner.folds) > 1}) {
        merge_into(state, other);
    } else {
        take_term(state, other.${k.combiner.fold.name}, 0);
    }
}

## Writes the outputs of a run of `length` entries.
inline void write_run(const state_t *states, const index_t run, const index_t length, const index_t column)
{
    const index_t output = ${k.p.output_at}(run, column), counted = length_of(run, length);
    like(pack_t, typeof(out[0])) answers;
    #pragma unroll
    for (int m = 0; m < lanes(pack_t); ++m) {
        answers.at[m] = quick_answer_of(states[m], counted);
        if (HAS_ARG) {
            arg[output + m] = counted > 0 ? states[m].best_at : -1;
        }
    }
    store(&out[output], answers);
}

## As `answer_of`. Where runs are short, its division or logarithm would cost as much as their entries.
inline auto quick_answer_of(const state_t state, const index_t length)
{
    if (!IS_FORWARD || FINISH) {
        return answer_of(state, length);
    } else if (IS_SOFT) {
        return state.peak + quick_log(state.total > 1 ? state.total : 1);
    } else if (IS_MEAN && is_half(out[0]) && sizeof(wide_t) == 4) {
        return state.total * (1 / (wide_t)max(length, 1));
    }
    return answer_of(state, length);
}
