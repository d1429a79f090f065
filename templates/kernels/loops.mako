## Loops and branches for any schedule. Each prints only its body where it has nothing to decide.
<%! from opsmith.plan.expr import is_multiple, minimum, same %>

## Runs its body for `name` from `start` to `end`.
<%def name="over(name, end, start=0, unroll=None)">\
% if end == 1 and start == 0:
    ${capture(caller.body, 0).strip()}
% else:
    % if unroll:
    #pragma unroll${"" if unroll == end else f" {unroll}"}
    % endif
    for (${c.index} ${name} = ${start}; ${name} < ${end}; ++${name}) {\
        ${caller.body(c.var(name))}\
    }
% endif
</%def>

## As `over`, for a small baked count: arrays that `name` indexes can stay in registers.
<%def name="unrolled(name, count)">\
% if count > 1:
    #pragma unroll
    for (${c.index} ${name} = 0; ${name} < ${count}; ++${name}) {
% endif
        ${capture(caller.body, c.var(name) if count > 1 else 0).strip()}
% if count > 1:
    }
% endif
</%def>

## Runs its body with the start and the size of each piece of `step`, up to `end`.
## The size is declared only if it is given a name.
<%def name="pieces(name, end, step, size=None)">\
% if same(end, step) or (end <= step) is True:
    ${capture(caller.body, 0, end).strip()}
% else:
<% taken = step if size is None or is_multiple(end, step) else c.let(size, minimum(end - c.var(name), step)) %>\
    for (${c.index} ${name} = 0; ${name} < ${end}; ${name} += ${step}) {
        ${c.declare(taken)}
        ${capture(caller.body, c.var(name), taken).strip()}
    }
% endif
</%def>

<%def name="when(test)">\
% if test is True:
    ${capture(caller.body).strip()}
% else:
    if (${test}) {
        ${capture(caller.body).strip()}
    }
% endif
</%def>
