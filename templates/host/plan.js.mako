## The body of a JavaScript stub's `plan` function.
<%!
    from opsmith.emit.host import arguments, needed
    from opsmith.emit.host_js import javascript_scope, message
    from opsmith.emit.layout import lay_out
    from opsmith.plan.expr import always
%>\
<%def name="define(scope, *values)">\
% for name, value in scope.define(*values):
    const ${name} = ${scope(value)};
% endfor
</%def>\
<%def name="require(scope, requirement)">\
    ${define(scope, requirement.condition, *requirement.shown)}\
    call.require(${scope(requirement.condition)}, ${", ".join(message(requirement, scope))});
</%def>\
<%def name="launch(scope, call)">\
    ${define(scope, call.groups, *needed(call.entry))}\
<% buffers, sizes = map(stub.buffer, call.entry.kernel.buffers), arguments(call.entry, scope, "...asDivisor({})") %>\
    call.launch(${call.function}, ${scope(call.groups)}, [${", ".join(buffers)}], [${", ".join(sizes)}]);
</%def>\
<%def name="variants(outer, branches)">\
% for branch in branches:
<% variant = branch.variant %>\

    ${define(outer, variant.guard)}\
    // ${branch.comment}
% if not always(variant.guard):
    if (${outer(variant.guard)}) {
% endif
<% scope = outer.child() %>\
        call.variant = "${variant.name}";
    % for requirement in variant.requirements:
        ${require(scope, requirement)}\
    % endfor
    % for scratch, size in branch.scratch:
        ${define(scope, scratch.count)}\
        const ${stub.buffer(scratch)} = call.scratch(${scope(scratch.count)}, ${size});
    % endfor
    % for repeat, calls in branch.steps:
    % if repeat:
        ${define(scope, repeat.times)}\
        for (let ${repeat.counter.name} = 0; ${repeat.counter.name} < ${scope(repeat.times)}; ++${repeat.counter.name}) {
    % endif
<% body = scope.child() if repeat else scope %>\
        % for call in calls:
            ${launch(body, call)}\
        % endfor
    % if repeat:
        }
    % endif
    % endfor
% if not always(variant.guard):
        return;
    }
% endif
% endfor
</%def>\
<%def name="checks(top)">\
<% signature = source.plan.signature %>\
% for slot, tensor in enumerate(signature.inputs):
<% place, names = tensor.name.upper(), ["" if name == "_" else name for name in stub.unpacked(slot)] %>\
    % for binding in stub.bindings(slot, "shape"):
    const ${binding.symbol.name} = call.shapes[${place}];
    % endfor
    % if stub.reads_dims(slot):
    ${f"const [{', '.join(names).rstrip(', ')}] = " * any(names)}call.extents(${place}, ${len(names)});
    % endif
    % for binding in stub.bindings(slot, "stride"):
    const ${binding.symbol.name} = call.strides[${place}][${binding.dim}];
    % endfor
% endfor
% for item in signature.parameters:
    const ${item.symbol.name} = call.${item.kind}("${item.name}");
% endfor
% for item in signature.derivations:
<% extent = f"call.shapes[{signature.inputs[item.tensor].name.upper()}][{item.dim}]" %>\
    % if item.check:
    const given_extent = ${extent};
    ${require(top, item.check)}\
    const ${item.symbol.name} = ${top(item.formula)};
    % else:
    ${define(top, item.divisor)}\
    const ${item.symbol.name} = ${extent if item.divisor == 1 else f"Math.floor({extent} / {top(item.divisor)})"}${f" - {item.less}" * (item.less != 0)};
    % endif
% endfor
% for requirement in signature.requirements:
    ${require(top, requirement)}\
% endfor
% for slot, tensor in enumerate(signature.tensors):
    % if slot >= len(signature.inputs):
    ${define(top, tensor.shape_value)}\
    call.outputShapes.push(${top(tensor.shape_value)});
    % elif stub.needs_check(slot):
    ${define(top, tensor.shape_value)}\
    call.expect(${tensor.name.upper()}, ${top(tensor.shape_value)});
    % endif
    % if tensor.view is not None:
    ${define(top, tensor.view_value)}\
    call.views[${tensor.name.upper()}] = ${top(tensor.view_value)};
    % endif
% endfor
% for item in signature.index_limits:
    ${define(top, item.lengths)}\
    call.limit(${item.tensor.upper()}, ${top(item.lengths)}${", true" * item.are_offsets});
% endfor
</%def>\
<%def name="plan_body()" buffered="True">\
<% top = javascript_scope() %>\
    ${checks(top)}\

    ${define(top, *stub.shared)}\
    ${variants(top, stub.opening)}\
    ${variants(top, stub.branches(source.schedules[0]))}\
</%def>\
${lay_out("\n".join(["function plan(call) {", plan_body(), "}"]))}\
