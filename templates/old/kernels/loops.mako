## Loops and branches for any schedule. Each prints only its body where it has nothing to decide.

## Runs its body for `name` from `start` to `end`.
<%def name="over(name, end, start=0, unroll=None)">
% if end == 1 and start == 0:
    ${caller.body(0)}
% else:
    % if unroll:
    ${c.unroll(None if unroll == end else unroll)}
    % endif
    for (${index} ${name} = ${start}; ${name} < ${end}; ++${name}) {
        ${caller.body(c.var(name))}
    }
% endif
</%def>

## As `over`, for a small baked count: arrays that `name` indexes can stay in registers.
<%def name="unrolled(name, count)">
% if count == 1:
    ${caller.body(0)}
% elif count != 0:
    ${c.unroll()}
    for (${index} ${name} = 0; ${name} < ${count}; ++${name}) {
        ${caller.body(c.var(name))}
    }
% endif
</%def>

## Runs its body inside a sequence of `Loop`s.
<%def name="nest(loops)">
% for each in loops:
    % if each.counter != 0:
        % if each.unroll:
    ${c.unroll(None if each.unroll == each.end else each.unroll)}
        % endif
    for (${index} ${each.name} = 0; ${each.name} < ${each.end}; ++${each.name}) {
    % endif
% endfor
        ${caller.body()}
% for each in loops:
    ${"" if each.counter == 0 else "}"}
% endfor
</%def>

## Runs its body with the start and the size of each piece of `step`, up to `end`.
<%def name="pieces(name, size, end, step)">
% if same(end, step) or always(end <= step):
    ${caller.body(0, end)}
% else:
    for (${index} ${name} = 0; ${name} < ${end}; ${name} += ${step}) {
        ${caller.body(c.var(name), step if is_multiple(end, step) else let(size, minimum(end - c.var(name), step)))}
    }
% endif
</%def>

<%def name="when(test)">
% if always(test):
    ${caller.body()}
% elif not never(test):
    if (${test}) {
        ${caller.body()}
    }
% endif
</%def>

## Follows a `when` of the same test.
<%def name="otherwise(test)">
% if never(test):
    ${caller.body()}
% elif not always(test):
    else {
        ${caller.body()}
    }
% endif
</%def>
