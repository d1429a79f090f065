## Where a reduction's states go: to the output, or as parts to a second pass.
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="post_ops" file="/kernels/post_ops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="ranges" file="/kernels/combining/range.mako"/>

## Writes the result for `output`, which goes to `offset` in `array`.
<%def name="finish_into(array, offset, t, final, output, divisor=None)">
<% answer = k.combiner.answer %>
<% result = state.finish(t, f"{c(final)}.{answer.name}", k.p.divisor if divisor is None else divisor, final) %>
% if k.p.recipe.is_plain:
    ${post_ops.store(array, offset, result, t.of(answer.dtype), k.p.post_ops, output)}
% else:
    ${store_finished(array, offset, result, t.of(answer.dtype))}
% endif
</%def>

## Stores `result`, of type `t`, after the spec's own finish and as its own type.
<%def name="store_finished(array, offset, result, t)">
<% finish, last = k.p.recipe.finish, t.of(k.p.recipe.finish.held if k.p.recipe.finish else k.p.recipe.result_dtype) %>
<% exact = t.of(k.p.recipe.result_dtype); result = c.convert(c.convert(result, t, exact.dtype), exact, last.dtype) %>
% if finish:
    const ${last} result = ${c.apply(finish, t.lanes, result, c.splat(last, f"({c(last.dtype)}){c.grouped(k.p.inputs)}"))};
% else:
    const ${last} result = ${result};
% endif
% if array.dtype.kind == "bool":
    ${c.store(array, offset, f"result != {c.constant(last, 0)} ? {c.constant(last, 1)} : {c.constant(last, 0)}", last)}
% elif last.dtype.is_float and array.dtype.is_integer:
    ${c.store(array, offset, c.call("formulas:to_integer", "result", t=last, of=array.dtype), t.of(array.dtype))}
% else:
    ${c.store(array, offset, "result", last)}
% endif
</%def>

<%def name="finish(t, final, output)">
    ${finish_into(k.out, output, t, final, output)}
</%def>

<%def name="deliver(t, final, output, part)">
    <%loops:when test="${equal(k.parts, 1)}">
        ${finish(t, final, output)}
    </%loops:when>
    <%loops:otherwise test="${equal(k.parts, 1)}">
    % for member, array in k.part_fields.items():
        ${c.store(array, part * k.p.outputs + output, f"{c(final)}.{member}", t.of(array.dtype))}
    % endfor
    </%loops:otherwise>
</%def>

<%def name="merge_part(output, part, target='state')">
    const ${state.type(k.wide)} summary = {${", ".join(c(array[part * k.p.outputs + output]) for array in k.part_fields.values())}};
    ${ranges.join_into(k.wide, target, "summary")}
</%def>
