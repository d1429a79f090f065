<%! from opsmith.emit.describe import LICENCE, banner, tensor_lines, value_lines %>\
<% plan, signature = source.plan, source.plan.signature %>\
/* ${plan.name}: ${plan.summary}.
 *
 * Inputs and outputs, in order:
% for line in tensor_lines(signature, with_values=False):
 *   ${line}
% endfor
 *
% if signature.parameters:
% for line in value_lines(signature):
 * ${line}
% endfor
% else:
 * `values` is NULL.
% endif
% if signature.replaces_input:
 * The output may be exactly the first input.
% endif
% if signature.checks_indices:
 * ${prefix}_${api}_check reports an index that was out of range.
% endif
 *
 * ${banner("host/stub.h.mako")}
 * ${LICENCE}
 */
#ifndef ${prefix.upper()}_${api.upper()}_OP_${plan.name}_H
#define ${prefix.upper()}_${api.upper()}_OP_${plan.name}_H

#include "${prefix}_${api}.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const ${prefix}_${api}_op ${plan.name}_${api};

#ifdef __cplusplus
}
#endif

#endif
