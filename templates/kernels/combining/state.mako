## Start, step, merge and finish, for `k.combiner`. A state holds values, or vectors of them.
##
## A block of inputs is summarised by each of the combiner's folds in turn:
##
##     % for fold in k.combiner.folds:
##         ${fold.dtype} ${fold.name} = identity(${fold});
##         for (...) {
##             ${state.step(fold, "x", "position")}
##         }
##         ${state.after(fold, "count")}
##     % endfor
##     merge_into(&state, summary);
#include "sums.mako"
#include "combining/terms.mako"
#include "combining/merges.mako"
#include "combining/results.mako"

typedef ${k.combiner.state} state_t;
#define FOLD ${k.combiner.fold}
#define POWER ${float(k.combiner.power)}
#define RESCALES ${k.combiner.rescales}

like(T, state_t) no_inputs(typename T)
{
    like(T, state_t) none;
% for member in k.combiner.fields:
    % if k.combiner.fold_of(member):
    none.${member} = identity(${k.combiner.fold_of(member)});
    % else:
    none.${member} = 0;
    % endif
% endfor
    return none;
}

## What the input `x` adds to the first fold.
inline auto term_of(auto x)
{
    return ${k.combiner.fold.term}(x, 0);
}

## Takes a term into a running value of the first fold. Only a long sum uses its carry.
inline void take(T *running, T *carry, const T term)
{
    if (${k.carries}) {
        add_with_carry(running, carry, term);
    } else {
        *running = FOLD(*running, term);
    }
}

## Takes the input `x` into a fold's running value, or into a `part` of it. `at` is its position.
<%def name="step(fold, x, at=0, part='')">
    ${fold.name}${part} = ${fold}(${fold.name}${part}, ${fold.term}(${x}, ${at}));
</%def>

## Follows each fold over a block of `count` inputs. After the last, it declares `summary`.
<%def name="after(fold, count)">
% if fold == k.combiner.answer:
    const like(${fold.name}, state_t) summary = {
    % for member in k.combiner.fields:
        ${count if member == "count" else member if member == "mean" or k.combiner.fold_of(member) else 0},
    % endfor
    };
% elif k.combiner.counts_inputs:
    const auto mean = total / (lane_of(total))(${count});
% endif
</%def>

inline void merge_into(S *state, const S other)
{
    if (RESCALES && lanes(S) > 1) {
        merge_at(state, &other);
    } else {
        *state = merge(*state, other);
    }
}

S merge(S a, const S b)
{
    merge_${k.combiner.merge}(&a, &b);
    return a;
}

// In place, since GCC would copy so large a state with string instructions.
void merge_at(S *a, const S *b)
{
    merge_${k.combiner.merge}(a, b);
}

## The output for the final value of the last fold. `count` is the divisor of a mean.
inline auto result_of(auto value, auto count)
{
    return ${k.combiner.finish}_result(${k.combiner.averages} ? average(value, count) : value);
}

## The same, from a whole state.
inline auto finish(const S state, auto count)
{
    return in_units(result_of(state.${k.combiner.answer.name}, count));
}
