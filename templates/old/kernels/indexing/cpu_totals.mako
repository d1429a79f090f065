## How the `cpu` scatters start their totals, combine updates into them, and write them out.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="find_row(offset)">
    const ${index} row = ${common.row_at(offset)};
    if (row < 0) {
        *bad_index = 1;
        continue;
    }
</%def>

## Combines the update at `offset` in `array` into a cell's total; or a vector of each.
<%def name="take(cell, array, offset, lanes=1)">
<% s, t, needs_carry = k.scatter, Type(k.scatter.wide, lanes), k.is_long %>
% if lanes == 1 and not never(k.is_long):
    <% is_dwarfed = c.call("indexing/cpu_totals:dwarfs", k.totals[cell.total], "update", t=t, times=k.longest_plain_sum) %>
    <% needs_carry = is_dwarfed if always(k.is_long) else f"{c(k.is_long)} && {is_dwarfed}" %>
% endif
    const ${t} update = ${c.load(array, offset, t)};
    <%loops:when test="${needs_carry}">
        ${t} total = ${c.load(k.totals, cell.total, t)};
        ${t} carry = ${c.load(k.carries, cell.slot, t)};
        ${state.take(s.fold, t, "total", "update", "carry")}
        ${c.store(k.totals, cell.total, "total", t)}
        ${c.store(k.carries, cell.slot, "carry", t)}
    </%loops:when>
    <%loops:otherwise test="${needs_carry}">
    % if k.totals.dtype == s.wide and lanes == 1:
        ${c.step(s.fold, k.totals[cell.total], "update")}
    % else:
        ${c.store(k.totals, cell.total, c.merged(s.fold, c.load(k.totals, cell.total, t), "update", lanes), t)}
    % endif
    </%loops:otherwise>
</%def>

<%def name="dwarfs()">
// Whether adding the update plainly would lose more of it than a short sum does.
${d.function} bool ${name}(const ${t} total, const ${t} update)
{
    ${cpu.needs_builtins()}
    return !LIKELY((fabs(total) <= ${times} * fabs(update)) | (update == 0));
}
</%def>

## Combines `size` updates, from column `left` of `position`, into the totals of `row`.
<%def name="take_slice(row, position, left, size)">
<% updates, source = k.scatter.updates, let("source", k.offset("updates", position, left)) %>
% for lanes, start, end in k.strips(size):
    % if lanes > 1:
    for (${index} n = ${start}; n < ${end}; n += ${lanes}) {
        ${take(k.cell(row, n), updates, source + n, lanes)}
    }
    % else:
    <%loops:over name="n" start="${start}" end="${end}" args="n">
        ${take(k.cell(row, n), updates, source + n * k.p.inner.stride("updates"))}
    </%loops:over>
    % endif
% endfor
</%def>

## Applies and counts one update, which lands in `row`.
<%def name="apply_element(column, array, offset)">
    ${take(k.cell(row, column), array, offset)}
% if k.scatter.counts:
    ++${k.hits[k.slot(row, column)]};
% endif
</%def>

## Applies and counts the slice at `position`, which lands in `row`.
<%def name="apply_slice()">
    ${take_slice(row, position, 0, k.tile.size)}
% if k.scatter.counts:
    <%loops:over name="n" end="${k.tile.size}" args="n">
        ++${k.hits[k.slot(row, n)]};
    </%loops:over>
% endif
</%def>

<%def name="apply_position()">
% if k.by_slice:
    ${find_row(k.offset("indices", position))}
    ${apply_slice()}
% else:
    <%loops:over name="n" end="${k.tile.size}" unroll="${k.unroll}" args="n">
        ${find_row(k.offset("indices", position, n))}
        ${apply_element(n, k.scatter.updates, k.offset("updates", position, n))}
    </%loops:over>
% endif
</%def>

<%def name="each_cell()">
    for (${index} row = ${k.rows.start}; row < ${k.rows.end}; ++row) {
        <%loops:over name="n" end="${k.tile.size}" args="n">
            ${caller.body(n)}
        </%loops:over>
    }
</%def>

<%def name="clear_carries(test)">
    <%loops:when test="${test}">
        <%self:each_cell args="n">
            ${k.carries[k.slot(row, n)]} = 0;
        </%self:each_cell>
    </%loops:when>
</%def>

## Starts the totals of the task's rows, which are kept in `out` itself wherever that is right.
<%def name="start_rows()">
% if k.scatter.stepwise and k.scatter.has_data:
    if (data != out) {
        <%self:each_cell args="n">
            out[${k.cell(row, n).total}] = data[${k.offset("data", row, n)}];
        </%self:each_cell>
    }
% else:
    <%self:each_cell args="n">
        ${k.totals[k.cell(row, n).total]} = ${c.start(k.scatter.fold)};
    % if k.scatter.counts:
        ${k.hits[k.slot(row, n)]} = 0;
    % endif
    </%self:each_cell>
% endif
</%def>

<%def name="write_result(row, column, slot)">
    out[${k.offset("out", row, column)}] = ${common.result(k.scatter.has_data and k.scatter.data[k.offset("data", row, column)], k.totals[slot], k.hits[slot])};
</%def>

<%def name="finish_rows()">
% if not k.scatter.stepwise:
    <%self:each_cell args="n">
        ${write_result(row, n, k.slot(row, n))}
    </%self:each_cell>
% endif
</%def>

## Declares the totals of one chain of updates, and starts `size` of them.
<%def name="start_chain(size)">
    ${k.scatter.wide} totals[${k.piece}]${f", carries[{k.piece}]" if k.has_carries else ""};
    <%loops:over name="n" end="${size}" args="n">
        totals[${n}] = ${c.start(k.scatter.fold)};
    </%loops:over>
% if k.counts:
    ${index} hits = 0;
% endif
</%def>

## Counts an update of the chain. The carries start once it has grown long.
<%def name="count_link(size)">
% if k.has_carries:
    if (++hits == ${k.longest_plain_sum}) {
        <%loops:over name="n" end="${size}" args="n">
            carries[${n}] = 0;
        </%loops:over>
    }
% elif k.counts:
    ++hits;
% endif
</%def>
