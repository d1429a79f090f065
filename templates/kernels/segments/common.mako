## Entries, runs and their summaries, on either schedule.
##
## A run is the consecutive entries that are reduced to one row of `out`. Going forward, it is a
## segment, and an entry reads a row of `data`. In the data's gradient, it is a row of the data, and
## each entry that read that row now reads its segment's row of `grad`.
#include "combining/state.mako"
#include "indexing/common.mako"
#include "quantised/reading.mako"
#include "segments/bounds.mako"

#define ENTRIES ${k.p.entries}
#define SEGMENTS ${k.p.segments}
#define ROWS ${k.p.rows}
#define WIDTH ${k.p.width}
#define OFFSETS_STEP ${k.p.step("offsets")}
#define INDICES_STEP ${k.p.step("indices")}
#define WEIGHTS_STEP ${k.p.step("weights")}
## `AT(row, column).data` is an element's offset in `data`, and so for each input that has rows.
#define AT ${k.p.offsets}

#define IS_FORWARD ${k.p.is_forward}
#define IS_INDEXED ${k.p.keys.indexed}
#define IS_WEIGHTED ${k.p.has("weights")}
## Whether the entries have been sorted by row, into `order`, and each row's found in `starts`.
#define IS_SORTED ${k.p.is_sorted}
## The reduction: a mean; a min or a max; one that also returns its winners; log_sum_exp.
#define IS_MEAN ${k.p.keys.reduction == "mean"}
#define SELECTS ${k.p.keys.selects}
#define HAS_ARG ${k.combiner.tracks_position}
#define IS_SOFT ${k.p.keys.is_soft}
## The spec's expressions, if it has them.
#define MAP ${k.p.map}
#define FINISH ${k.p.keys.formulas.get("finish")}

typedef ${k.p.product_dtype} weight_t;

## Runs

## A segment's first entry, or -1 if its offset is out of range.
inline index_t offset_of(const index_t segment)
{
    return bound_of(offsets[segment * OFFSETS_STEP], ENTRIES);
}

## The place of a run's first entry. In a gradient with no indices, each run has one entry.
inline index_t start_of(const index_t run)
{
    return IS_FORWARD ? offset_of(run) : IS_SORTED ? starts[run] : run;
}

## How many runs start below `target`, once `slope` times its number is added to each one's start.
inline index_t runs_below(const index_t target, const index_t slope)
{
    if (IS_SORTED) {
        return bounds_below(starts, 1, ROWS, ENTRIES, slope, target);
    }
    return bounds_below(offsets, OFFSETS_STEP, SEGMENTS, ENTRIES, slope, target);
}

## The last run to start at or before a place, or -1.
inline index_t last_run_by(const index_t place)
{
    return runs_below(place + 1, 0) - 1;
}

## The last segment to start at or before an entry, or -1.
inline index_t last_started(const index_t entry)
{
    return bounds_below(offsets, OFFSETS_STEP, SEGMENTS, ENTRIES, 0, entry + 1) - 1;
}

## How many entries count in a segment that has `all` of them.
inline index_t length_of(const index_t segment, auto all)
{
    return ${k.p.counts_entries} ? lengths[segment] : all;
}

## Entries

inline index_t entry_at(const index_t place)
{
    return IS_SORTED ? order[${k.order_start} + place] : place;
}

## The row of the data that an entry names, or one below 0 if it names none.
inline index_t data_row_of(const index_t entry)
{
    return IS_INDEXED ? row_named(indices[entry * INDICES_STEP], ROWS) : entry;
}

## The row that an entry reads, of `data` or of `grad`, or -1.
inline index_t source_row_of(const index_t entry)
{
    return IS_FORWARD ? data_row_of(entry) : owners[entry];
}

inline auto source_at(const index_t row, const index_t column)
{
    return IS_FORWARD ? &data[AT(row, column).data] : &grad[AT(row, column).grad];
}

## A value, vector or pack of what an entry reads.
inline auto source_values(typename T, const index_t row, const index_t column)
{
    return IS_QUANTISED ? values_at(like(T, float), source_at(row, column), ${k.p.in_row}(column), ROW_WIDTH)
        : load(T, source_at(row, column));
}

#define ROW_WIDTH ${k.p.columns.dims[-1].extent}

inline bool is_ignored(const index_t row)
{
    return IS_FORWARD && IGNORES && row == IGNORED_ROW;
}

inline weight_t weight_of(const index_t entry)
{
    return IS_WEIGHTED ? weights[entry * WEIGHTS_STEP] : 1;
}

## Sets `term` to what an entry adds to a column of its run, given the `value` that it read.
inline void find_term(T *term, auto value, const weight_t weight, const index_t entry,
                      const index_t row, const index_t run, const index_t column)
{
    if (IS_FORWARD) {
        *term = weighted(MAP ? (T)MAP((T)value) : (T)value, weight);
    } else {
        *term = 0;
        if (row >= 0) {
            const T gradient = value, share = share_of(gradient, weight, entry, row, run, column);
            *term = weighted(share, weight);
        }
    }
}

inline T weighted(const T value, const weight_t weight)
{
    if (!IS_WEIGHTED) {
        return value;
    } else if (IS_SOFT) {
        return rounded_product(weight, value);
    } else if (SELECTS && !is_float(T)) {
        ## It wraps in the data's own type before it is compared.
        return (lane_of(data[0]))(weight * (weight_t)value);
    }
    return weight * value;
}

## The part of `value`, a segment's gradient, that goes to an entry which read `row` of the data.
inline T share_of(const T value, const weight_t weight, const index_t entry, const index_t segment,
                  const index_t row, const index_t column)
{
    if (SELECTS) {
        return has_won(T, entry, segment, column) ? value : 0;
    } else if (IS_SOFT) {
        return value * exp(weighted(load(T, &data[AT(row, column).data]), weight)
                           - load(T, &result[AT(segment, column).result]));
    } else if (IS_MEAN && IGNORES) {
        return value / (wide_t)lengths[segment];
    } else if (IS_MEAN) {
        return value / (wide_t)(offsets[(segment + 1) * OFFSETS_STEP]
                                - offsets[segment * OFFSETS_STEP]);
    }
    return value;
}

inline auto has_won(typename T, const index_t entry, const index_t segment, const index_t column)
{
    return load(like(T, int64_t), &arg[AT(segment, column).arg]) == (int64_t)entry;
}

## States

## A summary is a state in scratch, with an array for each member that is kept.
inline void store_summary(const index_t offset, const S state)
{
% for member in k.kept_fields:
    store(&part_${member}[offset], state.${member});
% endfor
}

inline void merge_summary(S *state, const index_t offset)
{
    const S summary = {
    % for member in k.combiner.fields:
        ${member in k.kept_fields} ? load(typeof(state->${member}), &part_${member}[offset]) : 0,
    % endfor
    };
    merge_into(state, summary);
}

## The output for a run of `length` entries. An empty one gives 0, or -infinity for log_sum_exp.
inline auto answer_of(const S state, const index_t length)
{
    if (FINISH) {
        return length > 0 ? FINISH(finish(state, length), length) : IS_SOFT ? -INFINITY : 0;
    } else if (IS_FORWARD && (SELECTS || IS_MEAN)) {
        return length > 0 ? (HAS_ARG ? state.best : finish(state, length)) : 0;
    }
    return finish(state, length);
}
