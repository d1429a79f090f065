<%namespace name="backend" file="/${context['source'].dialect.template}"/>\
<%!
    from opsmith.emit.host import arguments, needed
    from opsmith.emit.describe import LICENCE, banner
    from opsmith.emit.host_c import USES_FLAG, c_scope, declaration, message_arguments, source_digest, value_names
    from opsmith.emit.layout import lay_out
    from opsmith.plan.model import BAD_INDEX
%>\
<%def name="define(scope, *values)">\
% for name, value in scope.define(*values):
    ${declaration(prefix, name, value)} = ${scope(value)};
% endfor
</%def>\
<%def name="require(scope, requirement)">\
    ${define(scope, requirement.condition)}\
    if (${scope.negated(requirement.condition)}) {
<% inner = scope.child() %>\
        ${define(inner, *requirement.shown)}\
<% texts, shown = message_arguments(requirement, inner, prefix) %>\
    % for text in texts:
        ${text}
    % endfor
        return ${prefix}_refuse(call, ${prefix.upper()}_ERROR_${requirement.status.upper()}, ${shown});
    }
</%def>\
<%def name="launch(scope, call)">\
<%
    entry, function = call.entries[0], either(map(stub.function, call.entries))
    P = prefix.upper()
    buffers = ", ".join(f"{P}_BAD_INDEX" if x == BAD_INDEX else stub.buffer(x) for x in entry.kernel.buffers)
%>\
    ${define(scope, call.launch.groups, *needed(entry))}\
<% sizes = f"{P}_SIZES({', '.join(arguments(entry, scope, 'DIVISOR({})'))})" if entry.sizes else "NULL, 0" %>\
    ${prefix}_add_launch(call, ${function}, ${scope(call.launch.groups)}, ${P}_BUFFERS(${buffers}), ${sizes});
</%def>\
<%def name="either(choices)" buffered="True">\
<% first, *second = choices %>${f"narrow ? {first} : {second[0]}" if second else first}\
</%def>\
<%def name="variants(outer, schedule)">\
% for branch in stub.branches(schedule):
<% variant = branch.variant %>\

    ${define(outer, variant.guard)}\
    /* ${branch.comment} */
% if variant.guard is not True:
    if (${outer(variant.guard)}) {
% endif
<% scope = outer.child() %>\
        ${define(scope, variant.fits)}\
        call->variant = ${either(f'"{twin.name}"' for twin in branch.twins)};
    % for requirement in variant.requirements:
        ${require(scope, requirement)}\
    % endfor
    % for scratch, size in branch.scratch:
        ${define(scope, scratch.count)}\
        const int ${scratch.name}_array = ${prefix}_scratch(call, ${scope(scratch.count)}, ${scope(size)});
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
% if variant.guard is not True:
    }
% endif
% endfor
</%def>\
<%def name="checks(top)">\
<% signature = source.plan.signature %>\
% for slot, tensor in enumerate(signature.inputs):
<% place = tensor.name.upper() %>\
    % if stub.reads_dims(slot):
    if (call->shapes[${place}].rank != ${len(tensor.dims)}) {
        return ${prefix}_wrong_rank(call, ${place}, ${len(tensor.dims)});
    }
    % endif
    % for binding in stub.used_bindings(slot):
    % if binding.source == "shape":
    const ${prefix}_shape ${binding.symbol.name} = call->shapes[${place}];
    % elif binding.source == "extent":
    const int64_t ${binding.symbol.name} = call->shapes[${place}].extents[${binding.dim}];
    % else:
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
    const int64_t ${item.symbol.name} = call->shapes[${signature.inputs[item.tensor].name.upper()}].extents[${item.dim}]${f" / {top(item.divisor)}" * (item.divisor != 1)}${f" - {item.less}" * (item.less != 0)};
% endfor
% for fact in stub.facts:
    const int64_t ${fact.name} = call->${fact.name};
% endfor
% for requirement in signature.requirements:
    ${require(top, requirement)}\
% endfor
% for slot, tensor in enumerate(signature.inputs):
<% place = tensor.name.upper() %>\
    % if stub.needs_check(slot):
    ${define(top, tensor.shape_value)}\
    if ((status = ${prefix}_expect(call, ${place}, call->shapes[${place}], ${top(tensor.shape_value)})) != 0) {
        return status;
    }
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
<% top = c_scope(prefix) %>\
    ${checks(top)}\

    ${define(top, *stub.shared)}\
% for schedule in source.tested_schedules:
    % if loop.last:
    ${variants(top, schedule)}\
    % else:

    if (call->${"falls_back" if schedule is source.fallback else "on_cpu"}) {
        ${variants(top.child(), schedule)}\
    }
    % endif
% endfor
</%def>\
<%
    plan, signature, P = source.plan, source.plan.signature, prefix.upper()
    schedules = [schedule.name for schedule in source.schedules]
    body = plan_body()
    locals = ["int *const overflowed = &call->overflowed;"] * bool(USES_FLAG.search(body))
    locals += ["int status;"] * any(map(stub.needs_check, range(len(signature.inputs))))
%>\
/* ${plan.name}: ${plan.summary}.
 *
 * ${banner("host/stub.c.mako")}
 * ${LICENCE}
 */
#include "${plan.name}.h"

#include "${prefix}_plan.h"

enum { ${", ".join(tensor.name.upper() for tensor in signature.tensors)} };

static const ${prefix}_tensor_info tensor_table[] = {
% for tensor in signature.tensors:
    {"${tensor.name}", ${tensor.dtype.size}, "${tensor.dtype}", ${len(tensor.shape) if isinstance(tensor.shape, tuple) else -1}},
% endfor
};
% if signature.parameters:

static const char *const value_table[] = {
% for name in value_names(signature):
    "${name}",
% endfor
};
% endif
% if source.entries:

enum {
% for entry in source.functions:
    ${stub.function(entry)},
% endfor
};

static const ${prefix}_function function_table[] = {
% for entry in source.functions:
    {"${entry.symbol}", ${entry.kernel.group_size}, ${entry.kernel.width}, ${f'"{entry.extension}"' if entry.extension else "NULL"}},
% endfor
};
% endif

/* Checks the shapes, picks a variant and lists its launches. */
${lay_out("\n".join([f"static int plan({prefix}_call *call)", "{", *locals, body, "}"]))}
<%backend:c_code name="${plan.name}" digest="${source_digest(source.text)}">\
#include "${plan.name}.${api}.inc"
</%backend:c_code>\

static const ${prefix}_stub stub = {
    .op = "${plan.op}",
    .tensors = tensor_table,
% if signature.parameters:
    .value_names = value_table,
% endif
    .input_count = ${len(signature.inputs)},
    .output_count = ${len(signature.outputs)},
    .value_count = ${signature.value_count},
    .replaces_input = ${int(signature.replaces_input)},
    .checks_indices = ${int(signature.checks_indices)},
    .has_cpu = ${int("cpu" in schedules)},
    .has_gpu = ${int("gpu" in schedules)},
% if source.fallback:
    .group_size = ${source.group_size},
% endif
% if source.extension:
    .extension = "${source.extension}",
% endif
% if source.entries:
    .functions = function_table,
    .function_count = ${len(source.functions)},
% endif
${backend.c_code_field()}\
    .plan = plan,
};

const ${prefix}_${api}_op ${plan.name}_${api} = {"${plan.name}", ${len(signature.inputs)}, ${len(signature.outputs)}, ${signature.value_count}, &stub};
