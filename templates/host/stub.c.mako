<%namespace name="backend" file="/${context['source'].dialect.template}"/>\
<%!
    from opsmith.emit.host import arguments, needed
    from opsmith.emit.describe import LICENCE, banner
    from opsmith.emit.host_c import c_scope, declaration, listing, message_arguments, source_digest, value_names
    from opsmith.emit.layout import lay_out
    from opsmith.plan.expr import always
%>\
<%def name="define(scope, *values)">\
% for name, value in scope.define(*values):
    ${declaration(prefix, name, value)} = ${scope(value)};
% endfor
</%def>\
<%def name="require(scope, requirement)">\
    ${define(scope, requirement.condition)}\
    REQUIRE(${scope(requirement.condition)}, ${requirement.status.upper()}, ${message_arguments(requirement, scope)});
</%def>\
<%def name="launch(scope, call)">\
    ${define(scope, call.groups, *needed(call.entry))}\
<% buffers, sizes = map(stub.buffer, call.entry.kernel.buffers), arguments(call.entry, scope, "DIVISOR({})") %>\
    LAUNCH(${call.function}, ${scope(call.groups)}, (${", ".join(buffers)}), (${", ".join(sizes)}));
</%def>\
<%def name="variants(outer, branches)">\
% for branch in branches:
<% variant = branch.variant %>\

    ${define(outer, variant.guard)}\
    /* ${branch.comment} */
% if not always(variant.guard):
    if (${outer(variant.guard)}) {
% endif
<% scope = outer.child() %>\
    % if branch.reach is not None:
        ${define(scope, branch.reach)}\
        CHOOSE("${variant.stem}", ${scope(branch.reach)});
    % elif variant.width:
        CHOOSE_AT("${variant.stem}", ${variant.width});
    % else:
        call->variant = "${variant.name}";
    % endif
    % for requirement in variant.requirements:
        ${require(scope, requirement)}\
    % endfor
    % for scratch, size in branch.scratch:
        ${define(scope, scratch.count)}\
        % if size:
        const int ${stub.buffer(scratch)} = SCRATCH(${scope(scratch.count)}, ${size});
        % else:
        const int ${stub.buffer(scratch)} = SCRATCH_OFFSETS(${scope(scratch.count)});
        % endif
    % endfor
    % for repeat, calls in branch.steps:
    % if repeat:
        ${define(scope, repeat.times)}\
        for (int64_t ${repeat.counter.name} = 0; ${repeat.counter.name} < ${scope(repeat.times)}; ++${repeat.counter.name}) {
    % endif
<% body = scope.child() if repeat else scope %>\
        % for call in calls:
            ${launch(body, call)}\
        % endfor
    % if repeat:
        }
    % endif
    % endfor
        return ${prefix.upper()}_OK;
% if not always(variant.guard):
    }
% endif
% endfor
</%def>\
<%def name="checks(top)">\
<% signature = source.plan.signature %>\
% for slot, tensor in enumerate(signature.inputs):
<%
    place, bindings = tensor.name.upper(), stub.used_bindings(slot)
    extents = [f"{x.symbol.name} = EXTENT({place}, {x.dim})" for x in bindings if x.source == "extent"]
%>\
    % if stub.reads_dims(slot):
    REQUIRE_RANK(${place}, ${len(tensor.dims)});
    % endif
    % if extents:
    const int64_t ${", ".join(extents)};
    % endif
    % for binding in bindings:
    % if binding.source == "shape":
    const ${prefix}_shape ${binding.symbol.name} = call->shapes[${place}];
    % elif binding.source == "stride":
    const int64_t ${binding.symbol.name} = ${prefix}_given_stride(call, ${place}, ${binding.dim});
    % endif
    % endfor
% endfor
% for item, position in zip(signature.parameters, signature.value_positions):
    % if item.kind == "shape":
    const ${prefix}_shape ${item.symbol.name} = ${prefix}_shape_value(&call->values[${position}], ${item.max_rank});
    % else:
    const int64_t ${item.symbol.name} = call->values[${position}];
    % endif
% endfor
% for item in signature.derivations:
    ${define(top, item.divisor)}\
    const int64_t ${item.symbol.name} = EXTENT(${signature.inputs[item.tensor].name.upper()}, ${item.dim})${f" / {top(item.divisor)}" * (item.divisor != 1)}${f" - {item.less}" * (item.less != 0)};
% endfor
% for requirement in signature.requirements:
    ${require(top, requirement)}\
% endfor
% for slot, tensor in enumerate(signature.inputs):
<% place = tensor.name.upper() %>\
    % if stub.needs_check(slot):
    ${define(top, tensor.shape_value)}\
    REQUIRE_SHAPE(${place}, ${top(tensor.shape_value)});
    % endif
    % if tensor.view is not None:
    ${define(top, tensor.view_value)}\
    ${prefix}_view(call, ${place}, ${top(tensor.view_value)});
    % endif
% endfor
% for tensor in signature.outputs:
    ${define(top, tensor.shape_value)}\
    call->shapes[${tensor.name.upper()}] = ${top(tensor.shape_value)};
% endfor
</%def>\
<%def name="plan_body()" buffered="True">\
<% top = c_scope() %>\
    ${checks(top)}\

    ${define(top, *stub.shared)}\
    ${variants(top, stub.opening)}\
% for schedule in source.tested_schedules:
    % if loop.last:
    ${variants(top, stub.branches(schedule))}\
    % else:

    if (call->${"falls_back" if schedule is source.fallback else "on_cpu"}) {
        ${variants(top.child(), stub.branches(schedule))}\
    }
    % endif
% endfor
</%def>\
<%
    plan, signature = source.plan, source.plan.signature
    slots = [tensor.name.upper() for tensor in signature.tensors]
    slots += [f"BAD_INDEX = {prefix.upper()}_BAD_INDEX"] * stub.notes_bad_indices
%>\
/* ${plan.name}: ${plan.summary}.
 *
 * ${banner("host/stub.c.mako")}
 * ${LICENCE}
 */
#include "${plan.name}.h"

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
% if stub.rows:

${listing("enum", (row.name for row in stub.rows))}

static const ${prefix}_function function_table[] = {
% for row in stub.rows:
<% schedule = row.entries[0].schedule.upper() %>\
% if row.stem:
    TWINS(${row.name}, "${row.stem}", ${schedule}, ${row.entries[0].kernel.group_size}),
% else:
% for entry in row.entries:
    FUNCTION(${row.name}, "${entry.symbol}", ${schedule}, ${entry.kernel.group_size}, ${entry.kernel.width}, ${f'"{entry.extension}"' if entry.extension else "NULL"}),
% endfor
% endif
% endfor
};
% endif

/* Checks the shapes, picks a variant and lists its launches. */
${lay_out("\n".join([f"static int plan({prefix}_call *call)", "{", plan_body(), "}"]))}
<%backend:c_code name="${plan.name}" digest="${source_digest(source.text)}">\
#include "${plan.name}.${api}.inc"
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
% if source.entries:
    .functions = function_table,
    .function_count = sizeof function_table / sizeof *function_table,
% endif
${backend.c_code_field()}\
    .plan = plan,
};

const ${prefix}_${api}_op ${plan.name}_${api} = {"${plan.name}", ${len(signature.inputs)}, ${len(signature.outputs)}, ${signature.value_count}, &stub};
