<%! from opsmith.emit.describe import BANNER, tensor_lines %>\
<%def name="definitions(functions)">\
% for function in functions:
<% optional = min(function.features - {extension}, default=None) %>\

% if optional:
#ifdef ${optional}
#pragma OPENCL EXTENSION ${optional} : enable
${function.text}\
#endif
% else:
${function.text}\
% endif
% endfor
</%def>\
// ${plan.name}: ${plan.summary}.
//
% for line in tensor_lines(plan.signature):
//   ${line}
% endfor
//
// ${BANNER}
% if len(helpers) > 1:
// Build with -D SCHEDULE_CPU for a CPU device, and without it for any other.
% endif
% if "fallback" in kernels:
// Build with -D SCHEDULE_FALLBACK for a GPU that cannot fit these groups or their local memory.
% endif
% if extension:

#pragma OPENCL EXTENSION ${extension} : enable
% endif
% for schedule, functions in helpers.items():
% if len(helpers) > 1:

${"#ifdef SCHEDULE_CPU" if loop.first else "#else  // SCHEDULE_CPU"}
% endif
${definitions(functions.values())}\
% if schedule == "gpu" and "fallback" in kernels:

#ifndef SCHEDULE_FALLBACK
${definitions(kernels["gpu"])}\

#else  // SCHEDULE_FALLBACK
${definitions(kernels["fallback"])}\

#endif  // SCHEDULE_FALLBACK
% else:
${definitions(kernels[schedule])}\
% endif
% endfor
% if len(helpers) > 1:

#endif  // SCHEDULE_CPU
% endif
