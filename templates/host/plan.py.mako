## The body of a Python stub's `plan` function.
<%!
    from opsmith.emit.host import Scope, arguments, limit_options, needed, python_call, python_message, python_statement, python_tuple
    from opsmith.plan.expr import always, negate
%>\
<%def name="define(scope, margin, *values)">\
% for name, value in scope.define(*values):
${python_statement(margin, name + " = {}", value, scope)}
% endfor
</%def>\
<%def name="require(scope, margin, requirement)">\
${define(scope, margin, requirement.condition, *requirement.shown)}\
${python_statement(margin, "if {}:", negate(requirement.condition), scope)}
${python_message(margin + "    ", requirement, scope)}
</%def>\
<%def name="launch(scope, margin, call)">\
${define(scope, margin, call.groups, *needed(call.entry))}\
<%
    buffers = python_tuple(map(stub.buffer, call.entry.kernel.buffers))
    sizes = [python_tuple(arguments(call.entry, scope, "*as_divisor({})"))] if call.entry.sizes else []
%>\
${python_call(margin, "call.launch", call.function, scope(call.groups), buffers, *sizes)}
</%def>\
<%def name="variants(outer, margin, branches)">\
% for branch in branches:
<%
    variant = branch.variant
    inner = margin if always(variant.guard) else margin + "    "
%>\
% if not loop.first:

% endif
${define(outer, margin, variant.guard)}\
${margin}# ${branch.comment}
% if not always(variant.guard):
${python_statement(margin, "if {}:", variant.guard, outer)}
% endif
<% scope = outer.child() %>\
% if branch.reach is not None:
${define(scope, inner, branch.reach)}\
${python_call(inner, "call.choose", f'"{variant.stem}"', f"reach={scope(branch.reach)}")}
% elif variant.width:
${inner}call.choose_at("${variant.stem}", width=${variant.width})
% else:
${inner}call.variant = "${variant.name}"
% endif
% for requirement in variant.requirements:
${require(scope, inner, requirement)}\
% endfor
% for scratch, size in branch.scratch:
${define(scope, inner, scratch.count)}\
% if size:
${python_call(inner, f"{stub.buffer(scratch)} = call.scratch", scope(scratch.count), str(size))}
% else:
${python_call(inner, f"{stub.buffer(scratch)} = call.scratch_offsets", scope(scratch.count))}
% endif
% endfor
% for repeat, calls in branch.steps:
% if repeat:
${define(scope, inner, repeat.times)}\
${inner}for ${repeat.counter.name} in range(${scope(repeat.times)}):
% endif
<% body = scope.child() if repeat else scope %>\
% for call in calls:
${launch(body, inner + "    " if repeat else inner, call)}\
% endfor
% endfor
% if not always(variant.guard) or margin != "    ":
${inner}return
% endif
% endfor
</%def>\
<% signature, top = source.plan.signature, Scope.python() %>\
    """Checks the shapes, picks a variant and lists its launches."""
% for slot, tensor in enumerate(signature.inputs):
<% place, names = tensor.name.upper(), stub.unpacked(slot) %>\
% for binding in stub.bindings(slot, "shape"):
    ${binding.symbol.name} = call.shapes[${place}]
% endfor
% if stub.reads_dims(slot):
    ${", ".join(names)}${"," * (len(names) == 1)} = call.extents(${place}, rank=${len(names)})
% endif
% for binding in stub.bindings(slot, "stride"):
    ${binding.symbol.name} = call.strides[${place}][${binding.dim}]
% endfor
% endfor
% for item in signature.parameters:
    ${item.symbol.name} = call.${item.kind}("${item.name}")
% endfor
% for item in signature.derivations:
% if item.check:
    given_extent = call.shapes[${signature.inputs[item.tensor].name.upper()}][${item.dim}]
${require(top, "    ", item.check)}\
    ${item.symbol.name} = ${top(item.formula)}
<% continue %>\
% endif
${define(top, "    ", item.divisor)}\
    ${item.symbol.name} = call.shapes[${signature.inputs[item.tensor].name.upper()}][${item.dim}]${f" // {top(item.divisor)}" * (item.divisor != 1)}${f" - {item.less}" * (item.less != 0)}
% endfor
% for requirement in signature.requirements:
${require(top, "    ", requirement)}\
% endfor
% for slot, tensor in enumerate(signature.inputs):
% if stub.needs_check(slot):
${define(top, "    ", tensor.shape_value)}\
${python_call("    ", "call.expect", tensor.name.upper(), top(tensor.shape_value))}
% endif
% if tensor.view is not None:
    call.views[${tensor.name.upper()}] = ${top(tensor.view_value)}
% endif
% endfor
% for tensor in signature.outputs:
${define(top, "    ", tensor.shape_value)}\
${python_call("    ", "call.output", top(tensor.shape_value))}
% if tensor.view is not None:
    call.views[${tensor.name.upper()}] = ${top(tensor.view_value)}
% endif
% endfor
% for item in signature.index_limits:
${define(top, "    ", item.lengths)}\
${python_call("    ", "call.limit", item.tensor.upper(), top(item.lengths), *limit_options(item))}
% endfor
% if stub.shared:

${define(top, "    ", *stub.shared)}\
% endif
% if stub.opening:

${variants(top, "    ", stub.opening)}\
% endif
% for schedule in source.tested_schedules:

% if loop.last:
${variants(top, "    ", stub.branches(schedule))}\
% else:
    if call.schedule == "${schedule.name}":
${variants(top.child(), "        ", stub.branches(schedule))}\
% endif
% endfor
