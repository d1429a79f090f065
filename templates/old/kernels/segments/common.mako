## Reading offsets and entries, on either schedule. `t` is the accumulator's type, or a vector of it.
<%namespace name="state" file="/kernels/combining/state.mako"/>

<%def name="bound(array, offset)">${c.call("segments/common:bound_of", array[offset], k.p.entries, of=array.dtype, to=index)}</%def>

<%def name="offset_of(segment)">${bound(k.p.array("offsets"), segment * k.p.step("offsets"))}</%def>

## The row that entry `j` names, or -1.
<%def name="row_of(j)" filter="trim">
% if k.p.keys.indexed:
    ${c.call("indexing/common:resolve", k.p.item("indices", j), k.p.rows, of=k.p.keys.index_dtype, to=index)}
% else:
    ${j}
% endif
</%def>

## How many of the first `count` bounds are below `target`, once `slope` times its number is added to each.
<%def name="count_below(array, step, count, slope, target)">${c.call("segments/common:bounds_below", array.name, step, count, k.p.entries, slope, target, of=array.dtype, to=index)}</%def>

## Declares `begin` and `end`, the entries of a run. One with bad offsets has none, and nor has one
## that is known to follow some.
<%def name="bounds(run, follows_bad=False)">
% if k.p.is_forward:
    const ${index} begin = ${offset_of(run)}, given_end = ${offset_of(run + 1)};
    const bool is_bad = begin < 0 || given_end < begin${f" || {c(follows_bad)}" if follows_bad else ""};
    const ${index} end = is_bad ? begin : given_end;
    if (is_bad) {
        *bad_index = 1;
    }
% elif k.p.is_sorted:
    const ${index} begin = starts[${run}], end = starts[${run + 1}];
% else:
    const ${index} begin = ${run}, end = begin + 1;
% endif
</%def>

## Declares `run`: the one that holds entry `start`, if any does, and `is_inside`: whether it holds a whole piece.
<%def name="find_run(start)">
    const ${index} run = ${count_below(k.bounds, k.bounds_step, k.p.runs, 0, start + 1)} - 1;
    const bool is_inside = run >= 0 && ${bound(k.bounds, (c.var("run") + 1) * k.bounds_step)} >= ${start + k.piece};
</%def>

## Declares what place `position` of a run stands for: a `row` of the source or -1, and any `weight`.
<%def name="entry(position)">
% if k.p.is_forward:
    const ${index} j = ${position};
    const ${index} row = ${row_of(j)};
% else:
    const ${index} j = ${k.order.read[k.order_start + position] if k.p.is_sorted else position};
    const ${index} row = owners[j];
% endif
    ${weight()}
</%def>

<%def name="weight()">
% if k.p.has("weights"):
    const ${k.p.product_dtype} weight = ${c.convert(k.p.item("weights", j), k.p.dtype, k.p.product_dtype)};
% endif
</%def>

## What `value`, read from a row of the data, adds to its segment.
<%def name="weighted(t, value)" filter="trim">
<% exact = t.of(k.p.product_dtype); product = f"weight * {c.grouped(c.convert(value, t, exact.dtype))}" %>
% if not k.p.has("weights"):
    ${value}
% elif k.p.is_soft:
    ${c.rounded_product(c.splat(t, "weight"), value, t)}
% elif k.p.keys.selects and not t.dtype.is_float:
    ${c.convert(c.convert(product, exact, k.p.dtype), t.of(k.p.dtype), t.dtype)}
% else:
    ${product}
% endif
</%def>

## Declares `share`: what `value`, from the gradient of `segment`, sends to entry `j`. `own` is that entry's data.
<%def name="share(t, value, segment, column, own)">
% if k.p.keys.selects:
    const ${t.of(int64)} winner = ${c.load(k.p.array("arg"), k.p.offset("arg", segment, column), t.of(int64))};
    const ${t} share = ${c.mask(f"winner == ({c(int64)})j", t.of(int64), t.dtype)} ? ${value} : ${c.constant(t, 0)};
% elif k.p.is_soft:
    const ${t} whole = ${c.load(k.p.array("result"), k.p.offset("result", segment, column), t)};
    const ${t} share = ${value} * ${c.math("exp", t)}(${weighted(t, own)} - whole);
% elif k.p.keys.reduction == "mean":
    const ${t} share = ${value} / (${t.dtype})(${k.p.item("offsets", segment + 1)} - ${k.p.item("offsets", segment)});
% else:
    const ${t} share = ${value};
% endif
</%def>

## Declares `term`: what the entry in hand adds to a run, given `value` from the source's `row`.
<%def name="term(t, value, run, column)">
% if k.p.map:
    const ${t} term = ${weighted(t, c.apply(k.p.map, t.lanes, value))};
% elif k.p.is_forward:
    const ${t} term = ${weighted(t, value)};
% else:
    ${t} term = ${c.constant(t, 0)};
    if (row >= 0) {
        ${share(t, value, row, column, k.p.is_soft and c.load(k.p.array("data"), k.p.offset("data", run, column), t))}
        term = ${weighted(t, "share")};
    }
% endif
</%def>

## Merges into `target` the summary of some columns of a piece.
<%def name="merge_part(t, target, part, column)">
    const ${state.type(t)} summary = {${", ".join(c.load(k.part_fields[name], part * k.p.width + column, t.of(dtype)) if name in k.part_fields else c.constant(t, 0) for name, dtype in k.combiner.fields.items())}};
    ${state.merge_into(t, target, "summary")}
</%def>

<%def name="store_part(t, final, part, column)">
% for member, array in k.part_fields.items():
    ${c.store(array, part * k.p.width + column, f"{c(final)}.{member}", t.of(array.dtype))}
% endfor
</%def>

## Declares `answer`, for the run from `begin` to `end`, and writes any winners.
<%def name="finish(t, final, output)">
<% value = state.finish(t, f"{c(final)}.{'best' if k.combiner.tracks_position else k.combiner.answer.name}", "end - begin", final) %>
% if "finish" in k.p.keys.formulas:
    const ${t} answer = end > begin ? ${c.apply(k.p.keys.formulas["finish"], t.lanes, value, c.splat(t, f"({c(t.dtype)})(end - begin)"))} : ${c.constant(t, float("-inf") if k.p.is_soft else 0)};
% elif k.p.is_forward and (k.p.keys.selects or k.combiner.averages):
    const ${t} answer = end > begin ? ${value} : ${c.constant(t, 0)};
% else:
    const ${t} answer = ${value};
% endif
% if k.combiner.tracks_position:
    ${c.store(k.results[1], output, f"end > begin ? {c(final)}.best_at : {c.constant(t.of(index), -1)}", t.of(index))}
% endif
</%def>

<%def name="bound_of()">
// An offset, or -1 if it lies outside 0 to `entries`, judged at its full width.
${d.function} ${to} ${name}(const ${of} offset, const ${to} entries)
{
    return (${uint64})offset <= (${uint64})entries ? (${to})offset : -1;
}
</%def>

<%def name="bounds_below()">
<% ways = 2 if c.on_cpu else 8 %>
// By cutting the range in ${ways} at each step. The answer never falls as `target` rises, even if the
// offsets are out of order.
${d.function} ${to} ${name}(${d.global_}const ${of} *offsets, const ${to} step, ${to} count, const ${to} entries, const ${to} slope, const ${to} target)
{
    ${to} below = 0;
    while (count > 0) {
        const ${to} gap = count / ${ways} + 1, end = below + count;
        ${to} passed = 0;
        ${c.unroll()}
        for (int n = 1; n < ${ways}; ++n) {
            const ${to} last = below + min(n * gap, count) - 1;
            const ${to} bound = ${c.call("segments/common:bound_of", "offsets[last * step]", "entries", of=of, to=to)};
            passed += (bound < 0 ? 0 : bound) + last * slope < target;
        }
        below += min(passed * gap, count);
        count = min(gap - 1, end - below);
    }
    return below;
}
</%def>
