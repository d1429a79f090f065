## Start, step, merge and finish, for `k.combiner`. `t` is its accumulator's type, or a vector of it.
<%namespace name="terms" file="terms.mako"/>
<%namespace name="merges" file="merges.mako"/>
<%namespace name="results" file="results.mako"/>

<%def name="type(t)">${c.helper("combining/state:partial", of=k.combiner, t=t)}</%def>
<%def name="start(t)">${c.call("combining/state:no_inputs", of=k.combiner, t=t)}</%def>
<%def name="term(fold, t, x, at=None)" buffered="True">${getattr(terms, fold.term)(t, x, at)}</%def>

## Takes the input `x` into `target`, the running value of a fold.
<%def name="step(fold, t, target, x, at=None)">
    ${c.step(fold, target, term(fold, t, x, at), t.lanes)}
</%def>

## Takes a term into `target`, with a carry if one is named.
<%def name="take(fold, t, target, value, carry=None)">
% if carry is None:
    ${c.step(fold, target, value, t.lanes)}
% else:
    ${c.helper("combining/merges:add_with_carry", t=t)}(&${target}, &${carry}, ${value});
% endif
</%def>

<%def name="merge_into(t, target, other)">
% if k.combiner.rescales and t.lanes > 1:
    ${c.helper("combining/state:merge_at", of=k.combiner, t=t)}(&${target}, &${other});
% else:
    ${target} = ${c.call("combining/state:merge", target, other, of=k.combiner, t=t)};
% endif
</%def>

## After each fold over a block of `count` inputs. The last declares `summary`, the block's state.
<%def name="after(fold, t, count)">
% if fold == k.combiner.answer:
    const ${type(t)} summary = {${", ".join(field(name, t, count) for name in k.combiner.fields)}};
% elif k.combiner.counts_inputs:
    const ${t} mean = ${fold.name} / (${t.dtype})${c.grouped(count)};
% endif
</%def>

<%def name="field(name, t, count)" buffered="True" filter="trim">
% if name == "count":
    ${c.splat(t.of(index), count)}
% elif name == "mean" or k.combiner.fold_of(name):
    ${name}
% else:
    ${c.constant(t, 0)}
% endif
</%def>

## The output for a final value. `count` is the divisor of a mean.
<%def name="finish(t, value, count=1, state=None)" buffered="True" filter="trim">
% if k.combiner.averages:
    <% value = c.call("combining/results:average", value, count, t=t, sign="" if t.dtype.is_float else k.combiner.dtype.kind) %>
% endif
<% units = f" * {c(state)}.unit" * (1 if k.combiner.finish == "square_root" else 2) if k.combiner.rescales else "" %>
    ${getattr(results, k.combiner.finish)(t, value, state)}${units}
</%def>

<%def name="partial()">
typedef struct {
% for member, dtype in of.fields.items():
    ${t.of(dtype)} ${member};
% endfor
} ${name};
</%def>

<%def name="no_inputs()">
<% state = c.helper("combining/state:partial", of=of, t=t) %>
${d.function} ${state} ${name}(void)
{
    ${state} none;
% for member, dtype in of.fields.items():
    none.${member} = ${c.start(of.fold_of(member), t.lanes) if of.fold_of(member) else c.constant(t.of(dtype), 0)};
% endfor
    return none;
}
</%def>

<%def name="merge()">
<% state = c.helper("combining/state:partial", of=of, t=t) %>
${d.function} ${state} ${name}(${state} a, const ${state} b)
{
    ${getattr(merges, of.merge)()}
    return a;
}
</%def>

## As `merge`, for a state so large that GCC would copy it with string instructions.
<%def name="merge_at()">
<% state = c.helper("combining/state:partial", of=of, t=t) %>
${d.function} void ${name}(${state} *a, const ${state} *b)
{
    ${getattr(merges, of.merge)("a->", "b->")}
}
</%def>
