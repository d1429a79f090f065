## Where a reduction's states go: to the output, or as parts to a second pass.
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="post_ops" file="/kernels/post_ops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>

## Writes the result for `output`, which goes to `offset` in `array`.
<%def name="finish_into(array, offset, t, final, output, divisor=None)">
<% answer = k.combiner.answer %>
    ${post_ops.store(array, offset, state.finish(t, f"{c(final)}.{answer.name}", k.p.divisor if divisor is None else divisor, final), t.of(answer.dtype), k.p.post_ops, output)}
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

<%def name="merge_part(output, part)">
    const ${state.type(k.wide)} summary = {${", ".join(c(array[part * k.p.outputs + output]) for array in k.part_fields.values())}};
    ${state.merge_into(k.wide, "state", "summary")}
</%def>
