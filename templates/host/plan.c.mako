## The body of a C stub's `plan` function.
<%!
    from opsmith.emit.host import arguments, needed
    from opsmith.emit.host_c import c_scope, declaration, listing, message_arguments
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
    % if item.check:
    const int64_t given_extent = EXTENT(${signature.inputs[item.tensor].name.upper()}, ${item.dim});
    ${require(top, item.check)}\
    const int64_t ${item.symbol.name} = ${top(item.formula)};
<% continue %>\
    % endif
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
    % if tensor.view is not None:
    ${define(top, tensor.view_value)}\
    ${prefix}_view(call, ${tensor.name.upper()}, ${top(tensor.view_value)});
    % endif
% endfor
</%def>\
<%def name="plan_body()" buffered="True">\
<% top = c_scope() %>\
% if stub.rows and not source.dialect.is_embedded:
    ${listing("enum", (row.name for row in stub.rows_as_in_source), margin=4)}

% endif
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
${lay_out("\n".join(["{", plan_body(), "}"]))}