## What gather and scatter share across schedules.
<%namespace name="cpu" file="/kernels/cpu.mako"/>

## Reads the index at `offset`. What it gives is for `row_of`.
<%def name="pick(offset)" filter="trim">
% if k.p.tuples:
    <% t = k.p.tuples %>
    ${c.call("indexing/common:locate", c.at(k.p.indices, offset), t.apart, *t.counted, k.p.batch_rows(offset), *t.lengths, *(t.steps or ()), tuples=t, of=k.p.index_dtype, to=index)}
% else:
    ${k.p.indices[offset]}
% endif
</%def>

## The row that an index names, or -1.
<%def name="row_of(picked)">${picked if k.p.tuples else c.call("indexing/common:resolve", picked, k.p.length, of=k.p.index_dtype, to=index)}</%def>

<%def name="row_at(offset)">${row_of(capture(pick, offset))}</%def>

## Atomically combines a total and a count into a cell of the tables.
<%def name="apply(tables, cell, total, hits)">
    ${c.atomic(k.scatter.fold.how, tables[0], cell, total)}
% if k.scatter.counts:
    ${c.atomic("add", tables[1], cell, hits)}
% endif
</%def>

## As `apply`, for one `value` if `cell` is not -1. Every thread of a warp must come here.
<%def name="apply_merged(tables)">
% if k.merges_neighbours and d.warp > 1:
    const int merged = ${c.call("indexing/common:merge_neighbours", "cell", "&value", fold=k.scatter.fold, of=index)};
    if (merged > 0 && cell >= 0) {
        ${apply(tables, c.var("cell"), "value", "merged")}
    }
% else:
    if (cell >= 0) {
        ${apply(tables, c.var("cell"), "value", 1)}
    }
% endif
</%def>

<%def name="merge_neighbours()">
// Sorted or skewed indices would have many lanes queue for one cell. So the first lane of each run of
// equal cells takes in the others' values. Returns how many a lane then stands for.
${d.function} int ${name}(const ${of} cell, ${fold.dtype} *value)
{
    const int lane = ${d.local_id} % 32;
    const ${uint32} ends = ${d.ballot.format(d.shuffle_down.format("cell", 1) + " != cell || lane == 31")};
    if (ends == 0xffffffffu) {
        return 1;
    }
    const int length = ${d.popcount}((ends >> lane) ^ ((ends >> lane) - 1));  // from this lane on
    #pragma unroll
    for (int gap = 1; gap < 32; gap *= 2) {
        const ${fold.dtype} other = ${d.shuffle_down.format("*value", "gap")};
        *value = gap < length ? ${c.merged(fold, "*value", "other")} : *value;
    }
    return lane == 0 || ends >> (lane - 1) & 1 ? length : 0;
}
</%def>

## What an output holds, from its old value and the total and number of its updates.
<%def name="result(old, total, hits)" filter="trim">
<% s = k.scatter %>
% if s.counts:
    ${c.call("indexing/common:counted", old, total, hits, s=s)}
% elif s.has_data:
    ${c.convert(c.merged(s.fold, c.convert(old, s.dtype, s.wide), total), s.wide, s.dtype)}
% else:
    ${c.convert(total, s.wide, s.dtype)}
% endif
</%def>

<%def name="counted()">
// What an output holds, from its old value and the total and number of its updates.
${d.function} ${s.dtype} ${name}(const ${s.dtype} old, ${s.wide} total, ${index} hits)
{
% if s.include_self:
    total = ${c.merged(s.fold, c.convert("old", s.dtype, s.wide), "total")};
    ++hits;
% else:
    if (hits == 0) {
        return old;
    }
% endif
% if not s.combiner.averages:
    return ${c.convert("total", s.wide, s.dtype)};
% elif s.dtype.kind == "int":
    const ${int64} sum = total;
    return sum / hits - (sum % hits < 0);  // rounded down
% else:
    return ${c.convert("total / hits", s.wide, s.dtype)};
% endif
}
</%def>

<%def name="locate()">
<% dims = range(len(tuples.lengths)); names = ["apart", *["size"] * len(tuples.counted), "first", *(f"length{n}" for n in dims), *(f"step{n}" for n in dims if tuples.steps)] %>
// The row that a tuple names, counted from `first`; or -1 if any coordinate is out of range.
${d.function} ${to} ${name}(${d.global_}const ${of} *tuple, ${", ".join(f"const {c(to)} {name}" for name in names)})
{
    ${to} row = 0;
    bool bad = false;
% for n in dims:
    ${f"if (size > {n}) {{" if n and tuples.counted else ""}
        const ${to} at${n} = ${c.call("indexing/common:resolve", c.var("tuple")[c.var("apart") * n], f"length{n}", of=of, to=to)};
        bad |= at${n} < 0;
        row = ${f"row + at{n} * step{n}" if tuples.steps else f"row * length{n} + at{n}"};
    ${"}" if n and tuples.counted else ""}
% endfor
    return bad ? -1 : first + row;
}
</%def>

<%def name="resolve()">
<% wider = of if of.size > to.size else to %>
// The row that an index names, or -1 if it is out of range, judged at the index's full width.
${d.function} ${to} ${name}(const ${of} index, const ${to} length)
{
% if of.kind != "int":
    return index < (${wider.unsigned})length ? (${to})index : -1;
% else:
    % if c.on_cpu:
    ${cpu.needs_builtins()}
    if (LIKELY((${wider.unsigned})index < (${wider.unsigned})length)) {
        return index;
    }
    % endif
    const ${wider} row = index + (index < 0 ? length : 0);
    return (${wider.unsigned})row < (${wider.unsigned})length ? ${c.convert("row", wider, to)} : -1;
% endif
}
</%def>
