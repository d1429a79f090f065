<%namespace name="backend" file="/${context['source'].dialect.template}"/>\
<%!
    from opsmith.emit.host import arguments, needed
    from opsmith.emit.describe import LICENCE, banner, tensor_lines
    from opsmith.emit.host import Scope, python_call, python_message, python_tuple
    from opsmith.plan.model import Repeat
%>\
<%def name="define(scope, margin, *values)">\
% for name, value in scope.define(*values):
${python_call(margin, f"{name} = ", value=scope(value))}
% endfor
</%def>\
<%def name="require(scope, margin, requirement)">\
${define(scope, margin, requirement.condition, *requirement.shown)}\
${margin}if ${scope.negated(requirement.condition)}:
${python_message(margin + "    ", requirement, scope)}
</%def>\
<%def name="launch(scope, margin, call)">\
<% entry, function = call.entries[0], " if narrow else ".join(map(stub.function, call.entries)) %>\
<% buffers = python_tuple(map(stub.buffer, entry.kernel.buffers)) %>\
${define(scope, margin, call.launch.groups, *needed(entry))}\
<% sizes = [python_tuple(arguments(entry, scope, "*as_divisor({})"))] if entry.sizes else [] %>\
${python_call(margin, "call.launch", function, scope(call.launch.groups), buffers, *sizes)}
</%def>\
<%def name="variants(outer, margin, schedule)">\
% for branch in stub.branches(schedule):
<%
    variant = branch.variant
    inner = margin if variant.guard is True else margin + "    "
%>\
% if not loop.first:

% endif
${define(outer, margin, variant.guard)}\
${margin}# ${branch.comment}
% if variant.guard is not True:
${python_call(margin, "if ", value=outer(variant.guard))}:
% endif
<% scope = outer.child() %>\
${define(scope, inner, variant.fits)}\
${inner}call.variant = ${" if narrow else ".join(f'"{twin.name}"' for twin in branch.twins)}
% for requirement in variant.requirements:
${require(scope, inner, requirement)}\
% endfor
% for scratch, size in branch.scratch:
${define(scope, inner, scratch.count)}\
${python_call(inner, f"{scratch.name}_array = call.scratch", scope(scratch.count), scope(size))}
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
% if variant.guard is not True or margin != "    ":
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
${python_call("", "from ._opsmith_plan import ", *stub.python_imports, bare=True)}
% if stub.python_functions:
${python_call("", "from ._opsmith_sizes import ", *stub.python_functions, bare=True)}
% endif

SIGNATURE = Signature(
    name="${plan.name}",
    summary="${plan.summary}",
    schedules=${python_tuple(f'"{schedule.name}"' for schedule in source.schedules)},
% for side in ("inputs", "outputs"):
    ${side}=(
% for tensor in getattr(signature, side):
        Tensor("${tensor.name}", "${tensor.dtype}", ${tensor.dtype.size}),
% endfor
    ),
% endfor
% if signature.parameters:
${python_call("    ", "values=", *(f'"{item.name}"' for item in signature.parameters), brackets="(,)")},
% endif
% if stub.extents:
${python_call("    ", "extents=", *(f'"{name}": {place}' for name, place in stub.extents.items()), brackets="{}")},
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

% for entry in source.functions:
${python_call("", f"{stub.function(entry)} = Function", f'"{entry.symbol}"', str(entry.kernel.group_size), str(entry.kernel.width), *([f'"{entry.extension}"'] if entry.extension else []))}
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
% for fact in stub.facts:
    ${fact.name} = call.${fact.name}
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
% for schedule in source.tested_schedules:

% if loop.last:
${variants(top, "    ", schedule)}\
% else:
    if call.schedule == "${schedule.name}":
${variants(top.child(), "        ", schedule)}\
% endif
% endfor


${backend.python_load()}\
