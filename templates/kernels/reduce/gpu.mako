## Each group takes tiles of outputs in turn, with a team of threads for each output. A team's
## members lie NEAREST apart, within a SPAN of threads.
#include "gpu.mako"
#include "combining/state.mako"
#include "combining/units.mako"
#include "reduce/inputs.mako"
#include "reduce/outputs.mako"

#define TEAM_SIZE ${k.team_size}
#define NEAREST ${k.nearest}
#define SPAN ${k.span}
#define SPANS_WARPS ${k.spans_warps}(WARP)

// Each thread summarises a few loads at a time, and then its team merges.
kernel accumulate()
{
    shared state_t states[GROUP_SIZE];
    const int thread = local_id;
    for (index_t task = group_id; task < ${k.tasks}; task += ${k.groups}) {
        state_t own[LANES];
        #pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            own[lane] = no_inputs(wide_t);
        }
        if (${k.exists}) {
            const wide_t origin = input_at(wide_t, ${k.base}, 1);
            <%units:kept state="own[0]">
                take_inputs();
            </%units:kept>
        }
        #pragma unroll
        for (index_t lane = 0; lane < LANES; ++lane) {
            state_t state = own[lane];
            merge_team(&state);
            if (${k.member} == 0 && ${k.exists}) {
                deliver(state, ${k.output} + lane, ${k.at["parts"]});
            }
        }
    }
}

## Merges the thread's share of its outputs' inputs into its `own` states. A load holds inputs of
## one output, or one input of each of LANES outputs.
inline void take_inputs()
{
    const index_t start = ${k.at["parts"]} * TEAM_SIZE * WORK + ${k.member};
    for (index_t first = start; first < ${k.loads}; first += PARTS * TEAM_SIZE * WORK) {
        // All are read before any is widened, so that they are in flight together.
    % for array, layout in k.p.sources:
        like(pack_t, ${array.dtype}) from_${array}[WORK];
    % endfor
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const index_t number = first + n * TEAM_SIZE;
        % for array, layout in k.p.sources:
            from_${array}[n] = ${k.has_load}(number) ? load(typeof(from_${array}[0]), &${array}[${k.source}(number).${layout}]) : 0;
        % endfor
        }
        wide_t values[WORK][lanes(pack_t)];
        int count = 0;
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const bool exists = ${k.has_load}(first + n * TEAM_SIZE);
            #pragma unroll
            for (int m = 0; m < lanes(pack_t); ++m) {
                const wide_t value = <%inputs:mapped args="array, layout">from_${array}[n].at[m]</%inputs:mapped>;
                values[n][m] = ${k.ignores_zeros} || exists ? value : ${k.combiner.has_origin} ? origin : identity(FOLD);
            }
            count += exists ? ${k.along} : 0;
        }
        #pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
        % for fold in k.combiner.folds:
            ${fold.dtype} ${fold.name} = identity(${fold});
            #pragma unroll
            for (int n = 0; n < WORK; ++n) {
                const index_t number = first + n * TEAM_SIZE;
                if (!${k.masks(fold)} || ${k.has_load}(number)) {
                    #pragma unroll
                    for (int m = 0; m < ${k.along}; ++m) {
                        ${state.step(fold, "values[n][lane + m]", f"number * {k.along} + m")}
                    }
                }
            }
            ${state.after(fold, "count")}
        % endfor
            merge_into(&own[lane], summary);
        }
    }
}

## Merges the states of each team into its first member's: through the shared `states`, and then
## by shuffles where the device has warps.
inline void merge_team(state_t *state)
{
    if (SPANS_WARPS) {
        for (int gap = SPAN / 2; gap >= (WARP > 1 ? max(NEAREST, WARP) : NEAREST); gap /= 2) {
            states[thread] = *state;
            barrier();
            if (${k.place} < gap) {
                join_into(state, states[thread + gap]);
            }
            barrier();
        }
    }
    if (WARP > 1 && (!SPANS_WARPS || ${k.place} < WARP)) {
        for (int gap = min(SPAN / 2, WARP / 2); gap >= NEAREST; gap /= 2) {
            state_t other;
        % for member in k.combiner.fields:
            other.${member} = shuffle_down(state->${member}, gap);
        % endfor
            join_into(state, other);
        }
    }
}

// Merges each output's parts, always in the same order.
kernel merge_parts()
{
    shared state_t states[GROUP_SIZE];
    const int thread = local_id;
    for (index_t task = group_id; task < ${k.tasks}; task += ${k.groups}) {
        state_t state = no_inputs(wide_t);
        if (${k.exists}) {
            for (index_t part = ${k.member}; part < PARTS; part += TEAM_SIZE) {
                merge_part(&state, ${k.output}, part);
            }
        }
        merge_team(&state);
        if (${k.member} == 0 && ${k.exists}) {
            write_result(state, ${k.output});
        }
    }
}

// Writes the result over no inputs.
kernel of_nothing()
{
    <%gpu:elements>
        const state_t state = no_inputs(wide_t);
        ## A mean is NaN. Its divisor is a literal, since Mesa turns 0 / x into 0 for any other x.
        finish_at(&out[i], state, i, 0);
    </%gpu:elements>
}
