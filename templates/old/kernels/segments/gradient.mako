## What the gradients share across schedules.
<%namespace name="common" file="common.mako"/>

<%def name="check_offsets(segment)">
    const ${index} begin = ${common.offset_of(segment)};
    if (begin < 0 || ${common.offset_of(segment + 1)} < begin) {
        *bad_index = 1;
    }
</%def>

## The last segment to start at or before an entry, or -1.
<%def name="last_started(entry)">${common.count_below(k.p.array("offsets"), k.p.step("offsets"), k.p.segments, 0, entry + 1)} - 1</%def>

## `segment`, if it holds the entry; and else -1.
<%def name="owner(segment, entry)">${segment} >= 0 && ${common.offset_of(segment)} >= 0 && ${common.offset_of(segment)} <= ${entry} && ${entry} < ${common.offset_of(segment + 1)} ? ${segment} : -1</%def>

## Runs its body if entry `j` is in a `segment` and names a `row`.
<%def name="with_entry()">
    const ${index} segment = owners[j];
    const ${index} row = segment < 0 ? -1 : ${common.row_of(j)};
    if (row >= 0) {
        ${common.weight()}
        ${caller.body()}
    } else if (segment >= 0) {
        *bad_index = 1;
    }
</%def>

## Declares `term`: what some columns add to the gradient of the entry's weight.
<%def name="weight_term(t, column)">
<% segment = c.var("segment") %>
    const ${t} own = ${c.load(k.p.array("data"), k.p.offset("data", row, column), t)};
    const ${t} value = ${c.load(k.p.source, k.p.offset("grad", segment, column), t)};
    ${common.share(t, "value", segment, column, "own")}
% if k.p.keys.selects:
    const ${t} term = ${c.mask(f"winner == ({c(int64)})j", t.of(int64), t.dtype)} ? share * own : share;  // a loser may be infinite
% else:
    const ${t} term = share * own;
% endif
</%def>
