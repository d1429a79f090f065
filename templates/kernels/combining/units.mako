## Keeping sums of squares in range. Inputs are first taken as they are, which costs nothing. Only
## a state that comes out too large or too small is made again, in a larger or a smaller `unit`.
#include "combining/state.mako"

## Declares what terms multiply their inputs by, in some unit.
<%def name="scaling(unit)">
% if k.combiner.rescales:
    const auto scale = 1 / ${unit};
    const auto shrink = scale < 1 ? scale : 1, grow = scale > 1 ? scale : 1;
% endif
</%def>

## Runs its body, which merges inputs into `state`, until that is in range.
<%def name="kept(state)">
% if k.combiner.rescales:
    like(${state}, wide_t) unit = 1;
    #pragma unroll 2
    for (int attempt = 0; attempt < 2; ++attempt) {
        ${scaling("unit")}
        ${caller.body()}
        ${state}.unit = unit;
        unit = better_unit(${state});
        if (attempt == 1 || !any(unit != 1)) {
            break;
        }
        ${state} = no_inputs(typeof(unit));
    }
% else:
    ${caller.body()}
% endif
</%def>

// 1 if a state is in range. Inputs that are all zero, or not finite, only seem not to be.
like(S, wide_t) better_unit(const S state)
{
<% limits = k.combiner.limits %>
    typedef like(S, wide_t) T;
    const T size = ${k.combiner.has_origin} ? state.squares + state.mean * state.mean : state.total;
    const T unless_small = size <= ${2.0**limits.high} ? (T)1 : ${2.0**limits.unit};
    return size < ${2.0**limits.low} ? ${2.0**-limits.unit} : unless_small;
}

## As `merge_into`, for states whose units may differ.
inline void join_into(S *state, const S other)
{
    if (RESCALES) {
        *state = join(*state, other);
    } else {
        merge_into(state, other);
    }
}

// Merges two states in the larger of their units.
S join(S a, S b)
{
    if (a.unit < b.unit) {
        a = in_unit(a, b.unit);
    } else if (b.unit < a.unit) {
        b = in_unit(b, a.unit);
    }
    return merge(a, b);
}

S in_unit(S state, const like(S, wide_t) unit)
{
    const auto ratio = state.unit / unit;
    state.${k.combiner.answer.name} = pinned(state.${k.combiner.answer.name} * ratio) * ratio;
    state.carry = pinned(state.carry * ratio) * ratio;
    if (${k.combiner.has_origin}) {
        state.mean *= ratio;
        state.mean_carry *= ratio;
    }
    state.unit = unit;
    return state;
}
