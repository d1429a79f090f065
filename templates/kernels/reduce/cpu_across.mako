## Reductions whose vectors run across neighbouring outputs.
#include "cpu.mako"
#include "combining/state.mako"
#include "combining/units.mako"
#include "reduce/inputs.mako"
#include "reduce/outputs.mako"

## Outputs in a row, and in a task's tile of it.
#define WIDTH ${k.p.width.size}
#define COLUMNS ${k.columns}
#define PART_SIZE ${k.part_size}
#define PASS_ROWS ${k.settings["pass_rows"]}
## `SOURCE(column)` is where an output's first input lies, and STEP leads to the next output's.
#define SOURCE ${k.source}
#define STEP ${k.p.strides(k.p.width)}

// Reduces ${k.lanes} neighbouring outputs at a time, each of a few inputs.
kernel few()
{
    <%cpu:each_task>
        const index_t row = ${k.at["outer"]}, left = ${k.at["tiles"]} * COLUMNS, size = size_from(left);
        const bool stages = ${not never(k.streaming)}, is_short = is_baked(INPUTS) && INPUTS <= 16;
        typeof(out[0]) staged[LANES + COLUMNS];  // with room in front for an overlapping vector
        #pragma unroll ${k.unroll}
        for (index_t j = 0; j < ceil_div(size, LANES); ++j) {
            const index_t column = column_of(left, j);
        % for line in k.fetched_lines:
            look_ahead(&x[SOURCE(column).x + ${line}]);
        % endfor
            like(vector_t, state_t) state;
            <%units:kept state="state">
                summarise(&state, false, SOURCE(column), 0, INPUTS, 1, is_short);
            </%units:kept>
            const index_t output = row * WIDTH + column;
            if (stages) {
                finish_at(&staged[column - left + LANES], state, output, ${k.p.divisor});
            } else {
                write_result(state, output);
            }
        }
        if (stages) {
            write_out(&out[IN_OUT(row * WIDTH + left)], &staged[LANES], size);
        }
    </%cpu:each_task>
}

// Adds a few rows at a time to a tile of neighbouring outputs.
kernel across()
{
    like(vector_t, state_t) states[${k.most_vectors}];  // one for each vector of the widest tile
    <%cpu:each_task>
        const index_t row = ${k.at["outer"]}, part = ${k.at["parts"]}, left = ${k.at["tiles"]} * COLUMNS;
        const index_t vectors = ceil_div(size_from(left), LANES);
        const index_t begin = part * PART_SIZE, end = MAY_SPLIT ? min(begin + PART_SIZE, INPUTS) : INPUTS;
        for (index_t j = 0; j < vectors; ++j) {
            states[j] = no_inputs(vector_t);
        }
        const wide_t scale = 1, shrink = 1, grow = 1;
        const index_t apart = (MAY_SPLIT ? max(end - begin, 0) : end - begin) / PASS_ROWS;
        // The rows of a pass lie far apart, so that each is a stream that the hardware prefetches.
        for (index_t first = begin; first < begin + apart; ++first) {
            #pragma unroll ${k.unroll}
            for (index_t j = 0; j < vectors; ++j) {
                const index_t column = column_of(left, j);
                summarise(&states[j], true, SOURCE(column), first, PASS_ROWS, apart, true);
            }
        }
        const index_t rest = begin + apart * PASS_ROWS;
        if (!is_multiple(INPUTS, PASS_ROWS) && rest < end) {
            for (index_t j = 0; j < vectors; ++j) {
                const index_t column = column_of(left, j);
                summarise(&states[j], true, SOURCE(column), rest, end - rest, 1, false);
            }
        }
        for (index_t j = 0; j < vectors; ++j) {
            const index_t column = column_of(left, j);
            if (RESCALES) {
                bring_into_range(&states[j], SOURCE(column), begin, end);
            }
            deliver(states[j], row * WIDTH + column, part);
        }
    </%cpu:each_task>
}

## Outputs in the tile that starts at column `left`. That is baked if there is only one tile.
inline index_t size_from(const index_t left)
{
    return is_baked(left) ? WIDTH : is_multiple(WIDTH, COLUMNS) ? COLUMNS : min(WIDTH - left, COLUMNS);
}

## The first column of a tile's vector `j`. The last of a row may overlap the one before.
inline index_t column_of(const index_t left, const index_t j)
{
    return is_multiple(WIDTH, LANES) ? left + j * LANES : min(left + j * LANES, WIDTH - LANES);
}

## Takes a vector's inputs again, if some lane needs another unit.
inline void bring_into_range(S *state, auto source, const index_t begin, const index_t end)
{
    const vector_t unit = better_unit(*state);
    if (any(unit != 1)) {
        ${units.scaling("unit")}
        *state = no_inputs(vector_t);
        for (index_t first = begin; first < end; first += PASS_ROWS) {
            const index_t count = min(end - first, PASS_ROWS);
            summarise(state, true, source, first, count, 1, false);
        }
    }
    state->unit = unit;
}

## Summarises `count` inputs of the outputs at `source`: from `first` on, and `apart` from each other.
## The summary is merged into `state` if it `merges`, and otherwise replaces it.
inline void summarise(S *state, const bool merges, auto source, const index_t first,
                      const index_t count, const index_t apart, const bool unrolls)
{
    const vector_t origin = input_at(vector_t, source, STEP);
% for fold in k.combiner.folds:
    like(vector_t, ${fold.dtype}) ${fold.name} = identity(${fold});
    #pragma unroll unrolls ? count : 0
    for (index_t n = 0; n < count; ++n) {
        const index_t position = first + n * apart;
    % if k.packed_ways:
        const vector_t value = <%inputs:mapped args="array, layout">
            unzip(like(vector_t, ${array.dtype}), ${k.packed_ways}, &${array}[source.x], n)
        </%inputs:mapped>;
    % else:
        const vector_t value = input_at(vector_t, source + ${k.offset_of}(position), STEP);
    % endif
        ${state.step(fold, "value", "position")}
    }
    ${state.after(fold, "count")}
% endfor
    if (merges) {
        merge_into(state, summary);
    } else {
        *state = summary;
    }
}
