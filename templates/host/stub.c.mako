<%namespace name="backend" file="/${context['source'].dialect.template}"/>\
<%!
    from opsmith.emit.describe import LICENCE, banner
    from opsmith.emit.host_c import listing, source_digest, value_names
%>\
<%
    plan, signature = source.plan, source.plan.signature
    slots = [tensor.name.upper() for tensor in signature.tensors]
    slots += [f"BAD_INDEX = {prefix.upper()}_BAD_INDEX"] * sources.notes_bad_indices
    functions = sources.plan_functions("c", prefix)
    has_table = sources.rows and source.dialect.is_embedded
%>\
/* ${plan.name}: ${plan.summary}.
 *
 * ${banner("host/stub.c.mako")}
 * ${LICENCE}
 */
#include "${plan.name}.h"

% if not source.dialect.is_embedded:
#include "_opsmith_code.h"
% endif
#include "${prefix}_plan.h"

${listing("enum", slots)}

static const ${prefix}_tensor_info tensor_table[] = {
% for tensor in signature.tensors:
    {"${tensor.name}", ${tensor.dtype.size}, "${tensor.dtype}", ${len(tensor.shape) if isinstance(tensor.shape, tuple) else -1}},
% endfor
};
% if signature.parameters:

${listing("static const char *const value_table[] =", (f'"{name}"' for name in value_names(signature)))}
% endif
% if has_table:

${listing("enum", (row.name for row in sources.rows))}

static const ${prefix}_function function_table[] = {
% for row in sources.rows:
<% schedule = row.entries[0].schedule.upper() %>\
% if row.stem:
    TWINS(${row.name}, "${row.stem}", ${schedule}, ${row.entries[0].kernel.group_size}),
% elif row.entries[0].bindings:
<% (entry,) = row.entries %>\
    ENTRY_POINT(${row.name}, "${entry.symbol}", ${entry.kernel.group_size}, ${int(entry.pools_scratch)}, ${", ".join(map(str, entry.bindings))}),
% else:
% for entry in row.entries:
    FUNCTION(${row.name}, "${entry.symbol}", ${schedule}, ${entry.kernel.group_size}, ${entry.kernel.width}, ${f'"{entry.extension}"' if entry.extension else "NULL"}),
% endfor
% endif
% endfor
};
% endif

% for function in functions:
/* Checks the shapes, picks a variant and lists its launches. */
static int ${function.name}(${prefix}_call *call)
${function.body}
% endfor
% if len(functions) > 1:
static int plan(${prefix}_call *call)
{
    switch (call->vector_bits) {
% for function in functions[1:]:
    ${" ".join(f"case {bits}:" for bits in function.vector_bits)} return ${function.name}(call);
% endfor
    default: return ${functions[0].name}(call);
    }
}

% endif
<%backend:c_code name="${plan.name}" digest="${source_digest(sources.text)}">\
#include "${plan.name}.${source.dialect.extension}.inc"
</%backend:c_code>\

static const ${prefix}_stub stub = {
    .op = "${plan.op}",
    .tensors = tensor_table,
    .input_count = ${len(signature.inputs)},
    .output_count = ${len(signature.outputs)},
% if signature.parameters:
    .value_names = value_table,
    .value_count = ${signature.value_count},
% endif
% for flag in ("replaces_input", "checks_indices"):
% if getattr(signature, flag):
    .${flag} = 1,
% endif
% endfor
% for schedule in source.schedules:
    .has_${schedule.name} = 1,
% endfor
% if source.fallback:
    .group_size = ${source.group_size},
% endif
% if source.extension:
    .extension = "${source.extension}",
% endif
% if has_table:
    .functions = function_table,
    .function_count = sizeof function_table / sizeof *function_table,
% endif
${backend.c_code_field()}\
    .plan = plan,
};

const ${prefix}_${api}_op ${plan.name}_${api} = {"${plan.name}", ${len(signature.inputs)}, ${len(signature.outputs)}, ${signature.value_count}, &stub};
