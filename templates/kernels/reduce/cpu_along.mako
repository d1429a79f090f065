## Reductions whose vectors run along the inputs of one output.
#include "cpu.mako"
#include "combining/state.mako"
#include "combining/units.mako"
#include "reduce/inputs.mako"
#include "reduce/outputs.mako"

## Chains of vectors, or outputs, that are worked on together.
#define WAYS ${k.ways}
## An output's inputs lie in runs of RUN, STEP apart, and are summarised a BLOCK at a time.
#define RUN ${k.p.run.size}
#define STEP ${k.p.strides(k.p.run)}
#define BLOCK ${k.block}
#define IS_ONE_BLOCK ${k.is_one_block}
#define PART_SIZE ${k.part_size}
## Gives the offsets of an input: from its number in `along`, and from its offset in `streams`.
#define SOURCE ${k.source}

// Summarises a block of one output's inputs at a time.
kernel along()
{
    <%cpu:each_task>
        const index_t output = ${k.at["outer"]} * ${k.p.width.size} + ${k.at["width"]}, part = ${k.at["parts"]};
        const index_t begin = part * PART_SIZE, end = MAY_SPLIT ? min(begin + PART_SIZE, INPUTS) : INPUTS;
        const wide_t origin = input_at(wide_t, SOURCE(0), 1);
        state_t state = no_inputs(wide_t);
        <%units:kept state="state">
            if (IS_ONE_BLOCK) {
                take_block(SOURCE(0), 0, RUN);
            } else {
                for (index_t next = begin; next < end;) {
                    const index_t first = next;
                    ## A block stays within one run.
                    const index_t count = ${k.p.rows.dims} ? min(end - first, BLOCK, RUN - first % RUN)
                                                           : min(end - first, BLOCK);
                    next += count;
                % if k.fetches_rows:
                    const size_t ahead = 4 * (size_t)${k.p.rows.stride("x")};
                    fetch(&x[SOURCE(first).x] + ahead, min(count * sizeof(x[0]) + 64, 512));
                % endif
                    take_block(SOURCE(first), first, count);
                }
            }
        </%units:kept>
        deliver(state, output, part);
    </%cpu:each_task>
}

## Takes `count` inputs from `source` into the kernel's `state`. The first is number `first` of its
## output.
inline void take_block(auto source, const index_t first, const index_t count)
{
    index_t n;
% for fold in k.combiner.folds:
    if (${loop.last and k.combiner.tracks_position} && !IS_ONE_BLOCK && is_beyond(FOLD, state.best, best)) {
        continue;  // no need to find where it is
    }
    n = 0;
    % if k.longest_block >= k.lanes:
    like(vector_t, ${fold.dtype}) ${fold.name}_chains[WAYS];
    #pragma unroll
    for (int way = 0; way < WAYS; ++way) {
        ${fold.name}_chains[way] = identity(${fold});
    }
    if (WAYS > 1) {
        for (; n + WAYS * LANES <= count; n += WAYS * LANES) {
        % for line in k.fetched_lines(fold):
            prefetch(&x[source.x + n] + ${line});
        % endfor
            #pragma unroll
            for (index_t way = 0; way < WAYS; ++way) {
                const vector_t value = input_at(vector_t, source + STEP * (n + way * LANES), STEP);
                ${state.step(fold, "value", "ramp(vector_t, first + n + way * LANES)", "_chains[way]")}
            }
        }
        #pragma unroll
        for (int way = 1; way < WAYS; ++way) {
            ${fold.name}_chains[0] = ${fold}(${fold.name}_chains[0], ${fold.name}_chains[way]);
        }
    }
    if (WAYS == 1 || !${k.blocks_fill}(WAYS * LANES)) {
        for (; n + LANES <= count; n += LANES) {
            const vector_t value = input_at(vector_t, source + STEP * n, STEP);
            ${state.step(fold, "value", "ramp(vector_t, first + n)", "_chains[0]")}
        }
    }
    ${fold.dtype} ${fold.name} = fold_lanes(${fold}, ${fold.name}_chains[0]);
    % else:
    ${fold.dtype} ${fold.name} = identity(${fold});
    % endif
    if (!${k.blocks_fill}(LANES)) {
        for (; n < count; ++n) {
            const wide_t value = input_at(wide_t, source + STEP * n, 1);
            ${state.step(fold, "value", "first + n")}
        }
    }
    ${state.after(fold, "count")}
% endfor
    if (IS_ONE_BLOCK) {
        state = summary;
    } else {
        merge_into(&state, summary);
    }
}

// Reduces ${k.ways} far-apart outputs at once, each a stream that the hardware prefetches.
kernel streams()
{
    <%cpu:each_task>
        index_t bases[WAYS];
        state_t states[WAYS];
        wide_t units[WAYS];
        #pragma unroll
        for (index_t way = 0; way < WAYS; ++way) {
            const index_t output = output_of(way);
            bases[way] = ${k.p.first_input}(output).x;
            units[way] = 1;
        }
        #pragma unroll 2
        for (int attempt = 0; attempt < (RESCALES ? 2 : 1); ++attempt) {
            take_streams();
        % if k.combiner.rescales:
            bool are_in_range = true;
            #pragma unroll
            for (int way = 0; way < WAYS; ++way) {
                states[way].unit = units[way];
                units[way] = better_unit(states[way]);
                are_in_range &= units[way] == 1;
            }
            if (are_in_range) {
                break;
            }
        % endif
        }
        #pragma unroll
        for (index_t way = 0; way < WAYS; ++way) {
            const index_t output = output_of(way);
            write_result(states[way], output);
        }
    </%cpu:each_task>
}

## Where the outputs do not share out evenly, the last is computed more than once.
inline index_t output_of(const index_t way)
{
    const bool is_even = is_multiple(OUTPUTS, WAYS);
    return is_even ? task + ${k.tasks} * way : min(task + ${k.tasks} * way, OUTPUTS - 1);
}

## Summarises the inputs of each output into its place in `states`. It uses the kernel's variables.
inline void take_streams()
{
    if (!IS_ONE_BLOCK) {
        #pragma unroll
        for (int way = 0; way < WAYS; ++way) {
            states[way] = no_inputs(wide_t);
        }
    }
    for (index_t first = 0; first < (IS_ONE_BLOCK ? 1 : RUN); first += BLOCK) {
        const index_t count = IS_ONE_BLOCK ? RUN : min(RUN - first, BLOCK);
        vector_t chains[WAYS];
        #pragma unroll
        for (int way = 0; way < WAYS; ++way) {
            chains[way] = identity(FOLD);
        }
        for (index_t n = 0; n + LANES <= count; n += LANES) {
            #pragma unroll
            for (int way = 0; way < WAYS; ++way) {
                const wide_t scale = 1 / units[way];
                const vector_t value = input_at(vector_t, SOURCE(bases[way] + first + n), 1);
                chains[way] = FOLD(chains[way], term_of(value));
            }
        }
        #pragma unroll
        for (int way = 0; way < WAYS; ++way) {
            wide_t ${k.combiner.fold.name} = fold_lanes(FOLD, chains[way]);
            if (!is_multiple(RUN, LANES)) {
                for (index_t n = count - count % LANES; n < count; ++n) {
                    const wide_t scale = 1 / units[way];
                    const wide_t value = input_at(wide_t, SOURCE(bases[way] + first + n), 1);
                    ${state.step(k.combiner.fold, "value")}
                }
            }
            ${state.after(k.combiner.fold, "count")}
            if (IS_ONE_BLOCK) {
                states[way] = summary;
            } else {
                merge_into(&states[way], summary);
            }
        }
    }
}

// Merges each output's parts, in order.
kernel merge_parts()
{
    <%cpu:each_task>
        const index_t left = task * WAYS;
        const index_t size = is_multiple(OUTPUTS, WAYS) ? WAYS : min(OUTPUTS - left, WAYS);
        state_t states[WAYS];
        for (index_t n = 0; n < size; ++n) {
            states[n] = no_inputs(wide_t);
        }
        for (index_t part = 0; part < PARTS; ++part) {
            for (index_t n = 0; n < size; ++n) {
                merge_part(&states[n], left + n, part);
            }
        }
        for (index_t n = 0; n < size; ++n) {
            write_result(states[n], left + n);
        }
    </%cpu:each_task>
}

// Writes the result over no inputs.
kernel of_nothing()
{
    <%cpu:each_task>
        const state_t state = no_inputs(wide_t);
        write_result(state, task);
    </%cpu:each_task>
}
