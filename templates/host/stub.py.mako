<%namespace name="backend" file="/${context['source'].dialect.template}"/>\
<%!
    from opsmith.emit.describe import LICENCE, banner, tensor_lines
    from opsmith.emit.host import python_call, python_function, python_import, python_line, python_tensor, python_tuple
%>\
<%
    plan, signature = source.plan, source.plan.signature
    functions, stub = sources.plan_functions("py"), next(iter(sources.stubs.values()))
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
${python_import("_opsmith_plan", list(sources.python_imports))}
% if sources.python_functions:
${python_import("_opsmith_sizes", sources.python_functions)}
% endif

SIGNATURE = Signature(
    name="${plan.name}",
    summary="${plan.summary}",
    schedules=${python_tuple(f'"{schedule.name}"' for schedule in source.schedules)},
% for side in ("inputs", "outputs"):
<% tensors = map(python_tensor, getattr(signature, side)) %>\
${python_line("    ", f"{side}={python_tuple(tensors)},")}
% endfor
% if signature.parameters:
${python_line("    ", "values=" + python_tuple(f'"{item.name}"' for item in signature.parameters) + ",")}
% endif
% if stub.extents:
<% extents = ", ".join(f'"{name}": {place}' for name, place in stub.extents.items()) %>\
${python_line("    ", "extents={" + extents + "},")}
% endif
% if stub.strides:
<% strides = ", ".join(f'"{name}": {place}' for name, place in stub.strides.items()) %>\
${python_line("    ", "strides={" + strides + "},")}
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

% for row in sources.rows:
% if row.stem:
${python_call("", f"{row.name} = twins", f'"{row.stem}"', f"group_size={row.entries[0].kernel.group_size}")}
% else:
${python_line("", row.name + " = {" + ", ".join(map(python_function, row.entries)) + "}")}
% endif
% endfor


% for function in functions:
def ${function.name}(call):
${function.body}

% endfor
% if len(functions) > 1:
<% names = {bits: function.name for function in functions for bits in function.vector_bits} %>\
PLANS = {${", ".join(f"{bits}: {names[bits]}" for bits in sorted(names))}}  # by the bits in a vector
plan = PLANS[256]


% endif
${backend.python_load("PLANS" if len(functions) > 1 else "plan")}\
