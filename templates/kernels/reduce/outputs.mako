## Where a reduction's states go: to the output, or as parts to a second pass.
#include "post_ops.mako"
#include "combining/units.mako"

#define OUTPUTS ${k.p.outputs}
## An output's offset, from its number.
#define IN_OUT ${k.p.out_offset}
## How many parts each output's inputs are split into, and whether that may be more than one.
#define PARTS ${k.parts}
#define MAY_SPLIT ${k.parts != 1}

## Stores the result for `output` at `to`.
inline void finish_at(auto to, const S state, const index_t output, auto divisor)
{
% if k.p.recipe.is_plain:
    store_plane_result(to, finish(state, divisor), output);
% else:
    % if k.p.recipe.finish:
    const auto result = ${k.p.recipe.finish}(pinned((${k.p.recipe.result_dtype})finish(state, divisor)), INPUTS);
    % else:
    const auto result = (${k.p.recipe.result_dtype})finish(state, divisor);
    % endif
    if (${k.p.out.dtype.kind == "bool"}) {
        store(to, result != 0 ? (typeof(result))1 : 0);
    } else if (is_float(result) && !is_float(to[0])) {
        store(to, to_integer(typeof(to[0]), result));
    } else {
        store(to, result);
    }
% endif
}

inline void write_result(const S state, const index_t output)
{
    if (lanes(S) == 1 || ${k.p.out_step == 1}) {
        finish_at(&out[IN_OUT(output)], state, output, ${k.p.divisor});
    } else {
        typeof(out[0]) results[lanes(S)];
        finish_at(results, state, output, ${k.p.divisor});
        for (int lane = 0; lane < lanes(S); ++lane) {
            out[IN_OUT(output) + lane * ${k.p.out_step}] = results[lane];
        }
    }
}

## Writes an output, or keeps its state as one part of it.
inline void deliver(const S state, const index_t output, const index_t part)
{
    if (PARTS == 1) {
        write_result(state, output);
    } else {
    % for member in k.combiner.fields:
        store(&part_${member}[part * OUTPUTS + output], state.${member});
    % endfor
    }
}

inline void merge_part(state_t *state, const index_t output, const index_t part)
{
    const state_t summary = {
    % for member in k.combiner.fields:
        part_${member}[part * OUTPUTS + output],
    % endfor
    };
    join_into(state, summary);
}

// Truncates, and stops at the type's limits. NaN gives 0.
like(T, W) to_integer(typename W, const T value)
{
    const T low = ${float(k.p.out.dtype.least)}, high = ${float(k.p.out.dtype.greatest + 1)};
    const like(T, W) converted = value > low && value < high ? value : 0;
    const like(T, W) raised = value <= low ? (W)${k.p.out.dtype.least} : converted;
    return value >= high ? (W)${k.p.out.dtype.greatest} : raised;
}
