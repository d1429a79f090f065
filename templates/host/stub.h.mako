<%!
    from opsmith.emit.describe import LICENCE, banner, tensor_lines, value_lines
    from opsmith.emit.host_c import op_symbol
%>\
<% plan, signature, symbol = source.plan, source.plan.signature, op_symbol(prefix, source.plan.name, api) %>\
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

#undef ${plan.name}_${api} /* another tree's header may have taken the name */
% if symbol != f"{plan.name}_{api}":
#define ${plan.name}_${api} ${symbol}
% endif
extern const ${prefix}_${api}_op ${symbol};

#ifdef __cplusplus
}
#endif

#endif
