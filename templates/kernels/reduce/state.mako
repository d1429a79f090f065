## A reduction's state: how a block of inputs gives one, how two merge, and the result.
## `r` is the Reducer and `v` the Lanes. The schedules know nothing else of a reduction.
<%!
    import functools

    from opsmith.dtypes import DTYPES, INDEX, INT64

    class Number:
        """Spells {number:1.5} in a formula."""

        def __init__(self, v, dtype):
            self.v, self.dtype = v, dtype

        def __format__(self, text):
            return self.v.constant(self.dtype, float(text))

    class Spellings(dict):
        """Fills a Reduction's formulas, defining only the helpers that they name."""

        def __init__(self, c, v, r, **known):
            super().__init__(known)
            self.c, self.v, self.r = c, v, r

        def __missing__(self, name):
            wide = self.r.accumulator
            if name == "number":
                return Number(self.v, wide)
            if name == "mean" or (name == "abs" and not wide.is_float):
                return self.v.helper(f"reduce/state:{'average' if name == 'mean' else 'magnitude'}", r=self.r)
            return self.v.math_name({"abs": "fabs"}.get(name, name), wide)
%>

<%def name="partial()">
typedef struct {
% for field, dtype in r.fields.items():
    ${v.type(dtype)} ${field};
% endfor
} ${name};
</%def>

<%def name="no_inputs()">
<%
    wide, how = r.accumulator, r.reduction.how
    starts = {
        "total": v.identity("add" if r.reduction.kind == "exponentials" else how, wide, r.dtype),
        "peak": v.identity(how, wide, r.dtype),
        "count": v.constant(c.index_dtype, 0),
    }
    if r.reduction.kind == "arg":
        starts["total"] = v.identity("max" if r.last_index else "min", INDEX)
    state = v.helper("reduce/state:partial", r=r)
%>
${d.function} ${state} ${name}(void)
{
    const ${state} none = {${", ".join(starts.get(field) or v.constant(wide, 0) for field in r.fields)}};
    return none;
}
</%def>

<%def name="decay()">
<% wide = r.accumulator; type = v.type(wide) %>
// exp(x) for x < 1. NaN gives almost 0: it comes of infinite inputs, which the peak already holds.
${d.function} ${type} ${name}(${type} x)
{
    x = x > ${v.constant(wide, -87 if wide.size == 4 else -700)} ? x : ${v.constant(wide, -87 if wide.size == 4 else -700)};
% if c.schedule == "cpu" and wide.size == 4:
<% bits = v.type(DTYPES["uint32"]) %>\
    const ${type} shifted = x * 1.44269504f + 12582912.0f;  // its low bits are the power of two
    const ${type} power = shifted - 12582912.0f;
    const ${type} r = x - power * 0.693359375f + power * 2.12194440e-4f;
    const ${type} high = ((r * 1.38368e-3f + 8.37482e-3f) * r + 4.166823e-2f) * r + 0.1666642f;
    return as_${type}(as_${bits}(((high * r + 0.49999992f) * r + 1.0f) * r + 1.0f) + (as_${bits}(shifted) << 23));
% else:
    return ${c.math("exp", wide, "x")};
% endif
}
</%def>

<%def name="add_exactly()">
<% type = v.type(of) %>
// Adds one total and its carry to another. A carry holds what its total is too coarse for, so that
// a long sum does not stall.
${d.function} void ${name}(${type} *total, ${type} *carry, const ${type} other, const ${type} other_carry)
{
    const ${type} sum = *total + other;
    const ${type} from_other = sum - *total;
    const ${type} error = *carry + other_carry + ((*total - (sum - from_other)) + (other - from_other));
    const ${type} rest = error == error ? error : ${v.constant(of, 0)};  // NaN once the sum is infinite
    *total = sum + rest;
    *carry = rest - (*total - sum);
}
</%def>

<%def name="merge()">
<%
    wide, kind, how = r.accumulator, r.reduction.kind, r.reduction.how
    state, type = v.helper("reduce/state:partial", r=r), v.type(wide)
    add = functools.partial(v.call, "reduce/state:add_exactly", of=wide)
%>
${d.function} ${state} ${name}(${state} a, const ${state} b)
{
% if r.compensated:
    ${add("&a.total", "&a.carry", "b.total", "b.carry")};
% elif kind == "fold":
    ${v.update(how, wide, "a.total", "b.total")}
% elif kind == "exponentials":
    // Each move of the peak rounds the total, so it does not follow small rises.
    const ${type} peak = b.peak - a.peak < 1 ? a.peak : ${v.combine("max", wide, "a.peak", "b.peak")};
    const ${type} of_a = ${v.call("reduce/state:decay", "a.peak - peak", r=r)};
    const ${type} of_b = ${v.call("reduce/state:decay", "b.peak - peak", r=r)};
    a.peak = peak;
    a.total *= of_a;
    a.carry *= of_a;
    ${add("&a.total", "&a.carry", "b.total * of_b", "b.carry * of_b")};
% elif kind == "moments":
    const ${type} gap = b.mean - a.mean;
    const ${type} share = ${v.convert("b.count", INDEX, wide)} / ${v.convert(f"max(a.count + b.count, ({v.type(INDEX)})1)", INDEX, wide)};
    const ${type} spread = b.total + gap * share * gap * ${v.convert("a.count", INDEX, wide)};
    ${add("&a.total", "&a.carry", "spread", "b.carry")};
    ${add("&a.mean", "&a.mean_carry", "gap * share", "(b.mean_carry - a.mean_carry) * share")};
    a.count += b.count;
% else:
<%
    sign = ">" if how == "max" else "<"
    beats = lambda a, b: f"{a}.peak {sign} {b}.peak" + (f" || ({a}.peak != {a}.peak && {b}.peak == {b}.peak)" if wide.is_float else "")
    tie = f"{'max' if r.last_index else 'min'}(a.total, b.total)"
%>\
    // `total` is the winner's index.${" NaN beats every number." if wide.is_float else ""}
    const ${v.type(INDEX)} unless_beaten = ${v.select(f"({beats('a', 'b')})", wide, "a.total", tie, INDEX)};
    a.total = ${v.select(f"({beats('b', 'a')})", wide, "b.total", "unless_beaten", INDEX)};
    ${v.update(how, wide, "a.peak", "b.peak")}
% endif
    return a;
}
</%def>

<%def name="magnitude()">
<% wide = r.accumulator; type = v.type(wide) %>
${d.function} ${type} ${name}(const ${type} x)
{
    return ${f"x >> {8 * wide.size - 1} != 0 ? -x : x" if r.dtype.kind == "int" else "x"};
}
</%def>

<%def name="average()">
<% wide = r.accumulator; type = v.type(wide) %>
${d.function} ${type} ${name}(const ${type} total, const ${INT64} count)
{
% if wide.is_float:
    return total / (${wide})count;
% elif r.dtype.kind == "int":
    return ${v.convert(f"{v.convert('total', wide, INT64)} / (count ? count : 1)", INT64, wide)};
% else:
    return total / (${wide})(count ? count : 1);
% endif
}
</%def>

## Declares `summary`, the state of `count` inputs. `fold(name, how, dtype, term)` must declare `name`
## as them all combined, where `term(lanes, input, position)` spells what each contributes.
<%def name="summarise(v, count, fold, best=None)">\
<%
    r = p.reducer
    wide, kind, how = r.accumulator, r.reduction.kind, r.reduction.how
%>\
% if kind == "fold":
    ${fold("total", how, wide, lambda w, x, at: term(w, x))}\
% elif kind == "moments":
    ${fold("sum", "add", wide, lambda w, x, at: x)}\
    const ${v.type(wide)} mean = sum / (${wide})(${count});
    ${fold("total", "add", wide, lambda w, x, at: f"({x} - mean) * ({x} - mean)")}\
% else:
    ${fold("peak", how, wide, lambda w, x, at: x)}\
    % if kind == "exponentials":
    ${fold("total", "add", wide, lambda w, x, at: w.call("reduce/state:decay", f"{x} - peak", r=r))}\
    % else:
<%
    pick = "max" if r.last_index else "min"
    wins = lambda x: f"({x} == peak || {x} != {x})" if wide.is_float else f"{x} == peak"
%>\
        % if best:
    if (peak ${"<" if how == "max" else ">"} ${best}.peak) {
        continue;  // no need to find where it is
    }
        % endif
    ${fold("total", pick, INDEX, lambda w, x, at: w.select(wins(x), wide, at(), w.identity(pick, INDEX), INDEX))}\
    % endif
% endif
    ${fresh(v, "summary", total="total", mean="mean", peak="peak", count=kind == "moments" and v.splat(INDEX, count))}
</%def>

## Declares a state with nothing carried.
<%def name="fresh(v, name, **known)" buffered="True" filter="trim">
<% values = (known.get(field) or v.constant(dtype, 0) for field, dtype in p.reducer.fields.items()) %>
    const ${v.helper("reduce/state:partial", r=p.reducer)} ${name} = {${", ".join(values)}};
</%def>

<%def name="formula(v, text, **known)" buffered="True" filter="trim">
    ${text.format_map(Spellings(c, v, p.reducer, **known))}
</%def>

<%def name="term(v, value)" buffered="True" filter="trim">
    ${formula(v, p.reducer.reduction.term, x=value)}
</%def>

## What a fold starts from.
<%def name="neutral(v, how, dtype)" buffered="True" filter="trim">
    ${v.identity(how, dtype, None if dtype == INDEX else p.reducer.dtype)}
</%def>

<%def name="start(v, name='state')" buffered="True" filter="trim">
    ${v.helper("reduce/state:partial", r=p.reducer)} ${name} = ${v.call("reduce/state:no_inputs", r=p.reducer)};
</%def>

<%def name="absorb(v, target, other)" buffered="True" filter="trim">
    ${target} = ${v.call("reduce/state:merge", target, other, r=p.reducer)};
</%def>

## For `moments`, inputs are measured from the first of them, so that a large mean costs no digits.
<%def name="origin(v, offset, stride=1)">\
% if p.reducer.reduction.kind == "moments":
    const ${v.type(p.reducer.accumulator)} origin = ${v.load("x", offset, p.reducer.dtype, p.reducer.accumulator, stride)};
% endif
</%def>

<%def name="shifted(value)" buffered="True" filter="trim">
    ${value}${" - origin" if p.reducer.reduction.kind == "moments" else ""}
</%def>

<%def name="finish(v, state, output, into=None)">\
<%
    r = p.reducer
    known = Spellings(c, v, r, total=f"{state}.total", peak=f"{state}.peak")
    known["n"] = c(p.divisor) if "{n}" in r.reduction.result else ""
    source = INDEX if r.reduction.kind == "arg" else r.accumulator
    result = r.reduction.result.format_map(known)
%>\
% if p.post_ops:
    ${c.include("post_ops.mako:apply", v=v, ops=p.post_ops, value=result, output=output)}
    <% result = "result" %>\
% endif
    ${v.store(*(into or ("out", output)), result, source, r.result_dtype, "private" if into else "global")}
</%def>

## Writes an output, or one part of it for the second pass.
<%def name="deliver(v, state, output, part)">\
% if parts == 1:
    ${finish(v, state, output)}\
% else:
    % if not isinstance(parts, int):
    if (${parts} == 1) {
        ${finish(v, state, output)}\
    } else {
    % endif
    % for field, dtype in p.reducer.fields.items():
        ${v.store(f"part_{field}", part * p.outputs + output, f"{state}.{field}", dtype, dtype)}
    % endfor
    % if not isinstance(parts, int):
    }
    % endif
% endif
</%def>

<%def name="absorb_part(v, output)">\
<% fields = ", ".join(f"part_{field}[{c(c.var('part') * p.outputs + output)}]" for field in p.reducer.fields) %>\
    const ${v.helper("reduce/state:partial", r=p.reducer)} summary = {${fields}};
    ${absorb(v, "state", "summary")}
</%def>
