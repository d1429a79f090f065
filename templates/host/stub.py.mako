<%namespace name="backend" file="/${context['source'].dialect.template}"/>\
<%!
    from opsmith.emit.host import arguments, needed
    from opsmith.emit.describe import LICENCE, banner, tensor_lines
    from opsmith.emit.host import Scope, python_call, python_function, python_import, python_line, python_message, python_statement, python_tuple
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
<%
    plan, signature = source.plan, source.plan.signature
    top = Scope.python()
%>\
"""${plan.name}: ${plan.summary}.

% for line in tensor_lines(signature):
    ${line}
% endfor

${banner("host/stub.py.mako")}
${LICENCE}
"""

from pathlib import Path

${backend.python_import()}\
${python_import("_opsmith_plan", stub.python_imports)}
% if stub.python_functions:
${python_import("_opsmith_sizes", stub.python_functions)}
% endif

SIGNATURE = Signature(
    name="${plan.name}",
    summary="${plan.summary}",
    schedules=${python_tuple(f'"{schedule.name}"' for schedule in source.schedules)},
% for side in ("inputs", "outputs"):
<% tensors = (f'Tensor("{x.name}", "{x.dtype}", {x.dtype.size})' for x in getattr(signature, side)) %>\
${python_line("    ", f"{side}={python_tuple(tensors)},")}
% endfor
% if signature.parameters:
${python_line("    ", "values=" + python_tuple(f'"{item.name}"' for item in signature.parameters) + ",")}
% endif
% if stub.extents:
<% extents = ", ".join(f'"{name}": {place}' for name, place in stub.extents.items()) %>\
${python_line("    ", "extents={" + extents + "},")}
% endif
% for flag in ("replaces_input", "checks_indices"):
% if getattr(signature, flag):
    ${flag}=True,
% endif
% endfor
% if source.extension:
    extension="${source.extension}",
% endif
% if source.fallback:
    group_size=${source.group_size},
% endif
)
${", ".join(tensor.name.upper() for tensor in signature.tensors)} = range(${len(signature.tensors)})

% for row in stub.rows:
% if row.stem:
${python_call("", f"{row.name} = twins", f'"{row.stem}"', f"group_size={row.entries[0].kernel.group_size}")}
% else:
${python_line("", row.name + " = {" + ", ".join(map(python_function, row.entries)) + "}")}
% endif
% endfor


def plan(call):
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
% endfor
% for item in signature.index_limits:
${define(top, "    ", item.lengths)}\
${python_call("    ", "call.limit", item.tensor.upper(), top(item.lengths), *["are_offsets=True"] * item.are_offsets)}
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


${backend.python_load()}\
