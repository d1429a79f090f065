## Reductions whose vectors run across neighbouring outputs.
#include "cpu.mako"
#include "combining/state.mako"
#include "combining/units.mako"
#include "reduce/inputs.mako"
#include "reduce/outputs.mako"

#define VECTORS ${k.vectors}
#define PASS_ROWS ${k.pass_rows}
#define BEGIN ${k.begin}
#define END ${k.end}

// Reduces ${k.lanes} neighbouring outputs at a time, each of a few inputs.
kernel few()
{
    <%cpu:each_task>
        ${k.out.dtype} staged[LANES + ${k.chunk}];  // with room in front for an overlapping vector
        #pragma unroll ${k.unroll}
        for (index_t j = 0; j < VECTORS; ++j) {
        % for line in k.fetched_lines:
            look_ahead(&x[${k.source}(j).x + ${line}]);
        % endfor
            like(vector_t, state_t) state;
            <%units:kept state="state">
                summarise(&state, false, 0, INPUTS, 1, ${k.is_short});
            </%units:kept>
            if (${never(k.streaming)}) {
                write_result(state, ${k.output}(j));
            } else {
                finish_at(&staged[${k.column}(j) - ${k.tile.start} + LANES], state, ${k.output}(j), ${k.p.divisor});
            }
        }
        if (${not never(k.streaming)}) {
            write_out(&out[${k.at["outer"]} * ${k.p.width.size} + ${k.tile.start}], &staged[LANES], ${k.tile.size});
        }
    </%cpu:each_task>
}

// Adds a few rows at a time to a tile of neighbouring outputs.
kernel across()
{
    like(vector_t, state_t) states[${k.most_vectors}];  // one for each vector of the widest tile
    <%cpu:each_task>
        for (index_t j = 0; j < VECTORS; ++j) {
            states[j] = no_inputs(vector_t);
        }
        const wide_t scale = 1, shrink = 1, grow = 1;
        const index_t apart = (${k.parts == 1} ? END - BEGIN : max(END - BEGIN, 0)) / PASS_ROWS;
        // The rows of a pass lie far apart, so that each is a stream that the hardware prefetches.
        for (index_t first = BEGIN; first < BEGIN + apart; ++first) {
            #pragma unroll ${k.unroll}
            for (index_t j = 0; j < VECTORS; ++j) {
                summarise(&states[j], true, first, PASS_ROWS, apart, true);
            }
        }
        const index_t rest = BEGIN + apart * PASS_ROWS;
        if (!is_multiple(INPUTS, PASS_ROWS) && rest < END) {
            for (index_t j = 0; j < VECTORS; ++j) {
                summarise(&states[j], true, rest, END - rest, 1, false);
            }
        }
        for (index_t j = 0; j < VECTORS; ++j) {
            if (RESCALES) {
                bring_into_range(&states[j]);
            }
            deliver(states[j], ${k.output}(j), ${k.at["parts"]});
        }
    </%cpu:each_task>
}

## Takes the inputs of vector `j` again, if some lane needs another unit.
inline void bring_into_range(S *state)
{
    const vector_t unit = better_unit(*state);
    if (any(unit != 1)) {
        ${units.scaling("unit")}
        *state = no_inputs(vector_t);
        for (index_t first = BEGIN; first < END; first += PASS_ROWS) {
            const index_t count = min(END - first, PASS_ROWS);
            summarise(state, true, first, count, 1, false);
        }
    }
    state->unit = unit;
}

## Merges into `state`, or makes it, `count` inputs of the outputs of vector `j`: from `first` on,
## and `apart` from each other.
inline void summarise(S *state, bool merges, index_t first, index_t count, index_t apart, bool unrolls)
{
    const auto source = ${k.source}(j);
    const vector_t origin = input_at(vector_t, source, ${k.step});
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
        const vector_t value = input_at(vector_t, source + ${k.offset_of}(position), ${k.step});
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
