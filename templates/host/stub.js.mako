<%!
    from opsmith.emit.describe import LICENCE, banner, tensor_lines
    from opsmith.emit.host_js import imported
    from opsmith.emit.layout import wrap
%>\
<%
    plan, signature = source.plan, source.plan.signature
    (function,), (stub,) = sources.plan_functions("js"), sources.stubs.values()
%>\
// ${plan.name}: ${plan.summary}.
//
% for line in tensor_lines(signature):
//   ${line}
% endfor
//
// ${banner("host/stub.js.mako")}
// ${LICENCE}

% if sources.notes_bad_indices:
import { BAD_INDEX } from "./_opsmith_plan.js";
% endif
% if imported(stub):
${"\n".join(wrap(f'import {{ {", ".join(imported(stub))} }} from "./_opsmith_sizes.js";', 0))}
% endif
import { loadKernel } from "./_opsmith_webgpu.js";

export const SIGNATURE = {
    name: "${plan.name}",
    summary: "${plan.summary}",
% for side in ("inputs", "outputs"):
    ${side}: [
% for tensor in getattr(signature, side):
        { name: "${tensor.name}", dtype: "${tensor.dtype}", size: ${tensor.dtype.size} },
% endfor
    ],
% endfor
    values: [${", ".join(f'"{item.name}"' for item in signature.parameters)}],
    replacesInput: ${str(signature.replaces_input).lower()},
};
const ${", ".join(f"{tensor.name.upper()} = {slot}" for slot, tensor in enumerate(signature.tensors))};

% for row in sources.rows:
<% (entry,) = row.entries %>\
${"\n".join(wrap(f'const {row.name} = {{ symbol: "{entry.symbol}", bindings: {list(entry.bindings)}{", poolsScratch: true" * entry.pools_scratch} }};', 0))}
% endfor

// Checks the shapes, picks a variant and lists its launches.
export ${function.body}
// Compiles the kernel for a GPUDevice. By default the source is fetched from beside this module.
export function load(device, source = new URL("./${plan.name}.wgsl", import.meta.url)) {
    return loadKernel(device, SIGNATURE, plan, source);
}
