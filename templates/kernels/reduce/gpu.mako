## Each group takes tiles of outputs in turn, with a team of threads for each output. The group is
## seen as rows of threads. If IS_ACROSS, a row runs across the tile's outputs and a team is a
## column; otherwise each row is a team.
#include "gpu.mako"
#include "combining/state.mako"
#include "combining/units.mako"
#include "reduce/inputs.mako"
#include "reduce/outputs.mako"

#define IS_ACROSS ${k.is_across}
#define TEAM_SIZE ${k.team_size}
## Teams in a group, each of which has LANES neighbouring outputs.
#define TEAMS ${k.tile_outputs}
#define TILES ${k.tiles}
#define ROW (IS_ACROSS ? TEAMS : TEAM_SIZE)
#define IS_ONE_ROW (is_baked(ROW) && ROW == GROUP_SIZE)
#define THREAD_X (IS_ONE_ROW ? thread : thread & (ROW - 1))
#define THREAD_Y (IS_ONE_ROW ? 0 : divide(thread, ROW))
## Loads that cover one output's inputs, and the inputs of one output in each.
#define LOADS ${k.loads}
#define ALONG ${k.along}
## Whether a run may start and end within a pack. Its inputs outside whole packs are then loose.
#define IS_RAGGED ${k.is_ragged}

// Each thread summarises a few loads at a time, and then its team merges.
kernel accumulate()
{
    shared state_t states[GROUP_SIZE];
    const int thread = local_id;
    const index_t member = IS_ACROSS ? THREAD_Y : THREAD_X;
    for (index_t task = group_id; task < ${k.tasks}; task += ${k.groups}) {
        const index_t part = MAY_SPLIT ? divide(task, TILES) : 0;
        const index_t output = output_in(task - part * TILES);
        state_t own[LANES];
        #pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            own[lane] = no_inputs(wide_t);
        }
        if (exists(output)) {
            const wide_t origin = input_at(wide_t, ${k.source}(output, 0), 1);
            <%units:kept state="own[0]">
                take_inputs(own, output, part, member, origin);
            </%units:kept>
        }
        #pragma unroll
        for (index_t lane = 0; lane < LANES; ++lane) {
            state_t state = own[lane];
            merge_team(&state, member);
            if (member == 0 && exists(output)) {
                deliver(state, output + lane, part);
            }
        }
    }
}

## The first output of the thread's team, in some tile.
inline index_t output_in(const index_t tile)
{
    return (tile * TEAMS + (IS_ACROSS ? THREAD_X : THREAD_Y)) * LANES;
}

inline bool exists(const index_t output)
{
    return is_multiple(OUTPUTS, TEAMS * LANES) || output < OUTPUTS;
}

inline bool has_load(const index_t number)
{
    return (!IS_RAGGED && is_multiple(LOADS, TEAM_SIZE * WORK)) || number < whole_loads;
}

## Merges the thread's share of its outputs' inputs into its `own` states. A load holds inputs of
## one output, or one input of each of LANES outputs.
inline void take_inputs(state_t *own, const index_t output, const index_t part, const index_t member,
                        const wide_t origin)
{
    const index_t lead = IS_RAGGED ? -${k.source}(output, 0).x & (ALONG - 1) : 0;
    const index_t whole_loads = IS_RAGGED ? (INPUTS - lead) / ALONG : LOADS;
    if (IS_RAGGED && part == PARTS - 1) {
        take_loose_inputs();
    }
    const index_t start = part * TEAM_SIZE * WORK + member;
    for (index_t first = start; first < whole_loads; first += PARTS * TEAM_SIZE * WORK) {
        // All are read before any is widened, so that they are in flight together.
    % for array, layout in k.p.sources:
        like(pack_t, ${array.dtype}) from_${array}[WORK];
    % endfor
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const index_t number = first + n * TEAM_SIZE;
            const auto source = ${k.source}(output, number);
        % for array, layout in k.p.sources:
            from_${array}[n] = has_load(number) ? load(typeof(from_${array}[0]), &${array}[source.${layout} + lead]) : 0;
        % endfor
        }
        ## A missing load is filled in with what changes nothing. For a plain sum, its zeros will do.
        wide_t values[WORK][lanes(pack_t)];
        int count = 0;
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const bool is_there = has_load(first + n * TEAM_SIZE);
            #pragma unroll
            for (int m = 0; m < lanes(pack_t); ++m) {
                const wide_t value = <%inputs:mapped args="array, layout">from_${array}[n].at[m]</%inputs:mapped>;
                values[n][m] = ${k.ignores_zeros} || is_there ? value
                               : ${k.combiner.has_origin} ? origin : identity(FOLD);
            }
            count += is_there ? ALONG : 0;
        }
        #pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
        % for fold in k.combiner.folds:
            ${fold.dtype} ${fold.name} = identity(${fold});
            #pragma unroll
            for (int n = 0; n < WORK; ++n) {
                const index_t number = first + n * TEAM_SIZE;
                ## What was filled in would still change a variance or a position.
                if (!(${loop.last} && ${k.combiner.counts_inputs or k.combiner.tracks_position}) || has_load(number)) {
                    #pragma unroll
                    for (int m = 0; m < ALONG; ++m) {
                        ${state.step(fold, "values[n][lane + m]", "lead + number * ALONG + m")}
                    }
                }
            }
            ${state.after(fold, "count")}
        % endfor
            merge_into(&own[lane], summary);
        }
    }
}

## Those before the first whole pack, of which there are `lead`, and those after the last.
inline void take_loose_inputs()
{
    const index_t packed = whole_loads * ALONG;
    for (index_t loose = member; loose < INPUTS - packed; loose += TEAM_SIZE) {
        const index_t position = loose < lead ? loose : loose + packed;
        const wide_t value = input_at(wide_t, ${k.single_source}(output, position), 1);
    % for fold in k.combiner.folds:
        ${fold.dtype} ${fold.name} = identity(${fold});
        ${state.step(fold, "value", "position")}
        ${state.after(fold, "1")}
    % endfor
        merge_into(&own[0], summary);
    }
}

## Merges the states of each team into its first member's: through the kernel's `states`, and then
## by shuffles where the device has warps.
inline void merge_team(state_t *state, const index_t member)
{
    ## A team's members lie `nearest` apart, within a `span` of threads.
    const index_t nearest = IS_ACROSS ? TEAMS : 1, span = IS_ACROSS ? GROUP_SIZE : TEAM_SIZE;
    const auto place = IS_ACROSS ? thread : member;
    const bool spans_warps = ${k.spans_warps}(is_baked(WARP) ? WARP : 1);
    if (spans_warps) {
        for (int gap = span / 2; gap >= (WARP > 1 ? max(nearest, WARP) : nearest); gap /= 2) {
            states[thread] = *state;
            barrier();
            if (place < gap) {
                join_into(state, states[thread + gap]);
            }
            barrier();
        }
    }
    if (WARP > 1 && (!spans_warps || place < WARP)) {
        for (int gap = min(span / 2, WARP / 2); gap >= nearest; gap /= 2) {
            state_t other;
        % for field in k.combiner.fields:
            other.${field} = shuffle_down(state->${field}, gap);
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
    const index_t member = IS_ACROSS ? THREAD_Y : THREAD_X;
    for (index_t task = group_id; task < ${k.tasks}; task += ${k.groups}) {
        const index_t output = output_in(task);
        state_t state = no_inputs(wide_t);
        if (exists(output)) {
            for (index_t first = member; first < PARTS; first += WORK * TEAM_SIZE) {
                state_t parts[WORK];
                #pragma unroll
                for (int n = 0; n < WORK; ++n) {
                    const index_t part = min(first + n * TEAM_SIZE, PARTS - 1);
                % for field in k.combiner.fields:
                    parts[n].${field} = part_${field}[part * OUTPUTS + output];
                % endfor
                }
                #pragma unroll
                for (int n = 0; n < WORK; ++n) {
                    if (first + n * TEAM_SIZE < PARTS) {
                        join_into(&state, parts[n]);
                    }
                }
            }
        }
        merge_team(&state, member);
        if (member == 0 && exists(output)) {
            write_result(state, output);
        }
    }
}

// Writes the result over no inputs.
kernel of_nothing()
{
    <%gpu:elements>
        const state_t state = no_inputs(wide_t);
        ## A mean is NaN. Its divisor is a literal, since Mesa turns 0 / x into 0 for any other x.
        finish_at(&out[IN_OUT(i)], state, i, 0);
    </%gpu:elements>
}
