<%! from opsmith.emit.describe import BANNER, tensor_lines %>\
// ${plan.name}: ${plan.summary}.
//
% for line in tensor_lines(plan.signature):
//   ${line}
% endfor
//
// ${BANNER}
% if len(sections) > 1:
// Build with -D SCHEDULE_CPU for a CPU device, and without it for any other.
% endif
% if extension:

#pragma OPENCL EXTENSION ${extension} : enable
% endif
% for schedule, functions in sections.items():
% if len(sections) > 1:

${"#ifdef SCHEDULE_CPU" if loop.first else "#else  // SCHEDULE_CPU"}
% endif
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
% endfor
% if len(sections) > 1:

#endif  // SCHEDULE_CPU
% endif
