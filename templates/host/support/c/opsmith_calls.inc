/* SPDX-License-Identifier: MIT */
/* The part of the interface that no backend changes. Each backend's .c file includes it after
 * defining API(name), the types `tensor_t`, `buffer_t` and `kernel_t`, `region_of` and `prepare`. */

static int plan(kernel_t *kernel, const tensor_t *inputs, const tensor_t *outputs,
        const int64_t *values)
{
    opsmith_call *call = &kernel->call;
    const opsmith_stub *stub = call->stub;
    call->last.is_valid = 0;
    for (int slot = 0; slot < stub->input_count; ++slot) {
        call->shapes[slot] = inputs[slot].shape;
        call->strides[slot] = inputs[slot].strides;
    }
    int status = opsmith_plan_call(call, values);
    for (int n = 0; !status && outputs && n < stub->output_count; ++n) {
        const int slot = stub->input_count + n;
        status = opsmith_check_shape(call, slot, &outputs[n].shape);
        status = status ? status : opsmith_expect(call, slot, outputs[n].shape, call->shapes[slot]);
        call->strides[slot] = outputs[n].strides;
        status = status ? status : opsmith_check_strides(call, slot);
    }
    for (int n = 0; !status && n < call->launch_count; ++n) {
        status = prepare(kernel, &call->launches[n]);
    }
    return status;
}

static int mode_of(const opsmith_call *call)
{
    return (int)(call->aligned | call->in_place << 1) | call->falls_back << 2;
}

static void keep_as_last(opsmith_call *call)
{
    const opsmith_stub *stub = call->stub;
    opsmith_last_run *last = &call->last;
    for (int slot = 0; slot < stub->input_count + stub->output_count; ++slot) {
        last->has_strides[slot] = call->strides[slot] != NULL;
        for (int dim = 0; call->strides[slot] && dim < call->shapes[slot].rank; ++dim) {
            last->strides[slot][dim] = call->strides[slot][dim];
        }
    }
    last->is_valid = stub->value_count <= OPSMITH_KEPT_VALUES;
    for (int n = 0; last->is_valid && n < stub->value_count; ++n) {
        last->values[n] = call->values[n];
    }
    last->mode = mode_of(call);
}

static inline int is_as_before(const opsmith_call *call, int slot, const tensor_t *tensor)
{
    const opsmith_shape *shape = &call->shapes[slot];
    if (tensor->shape.rank != shape->rank || (tensor->strides != NULL) != call->last.has_strides[slot]) {
        return 0;
    }
    for (int dim = 0; dim < shape->rank; ++dim) {
        if (tensor->shape.extents[dim] != shape->extents[dim]
                || (tensor->strides && tensor->strides[dim] != call->last.strides[slot][dim])) {
            return 0;
        }
    }
    return 1;
}

/* Planning takes longer than a small kernel does. */
static int is_as_last(const opsmith_call *call, const tensor_t *inputs, const tensor_t *outputs,
        const int64_t *values)
{
    const opsmith_stub *stub = call->stub;
    int same = call->last.is_valid && call->last.mode == mode_of(call);
    for (int n = 0; same && n < stub->value_count; ++n) {
        same = values && values[n] == call->last.values[n];
    }
    for (int n = 0; same && n < stub->input_count; ++n) {
        same = is_as_before(call, n, &inputs[n]);
    }
    for (int n = 0; same && n < stub->output_count; ++n) {
        same = is_as_before(call, stub->input_count + n, &outputs[n]);
    }
    return same;
}

static inline int out_of_memory(kernel_t *kernel)
{
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_MEMORY, "the host is out of memory");
}

static void begin(kernel_t *kernel)
{
    kernel->call.overflowed = 0;
    kernel->call.in_place = 0;
    kernel->call.aligned = 1;
    kernel->call.message[0] = '\0';
}

/* Makes every check of a `run`, and fills in `regions`. */
static int admit(kernel_t *kernel, const tensor_t *inputs, const tensor_t *outputs,
        const int64_t *values, buffer_t workspace, buffer_t flag, opsmith_region *regions)
{
    opsmith_call *call = &kernel->call;
    const opsmith_stub *stub = call->stub;
    const int count = stub->input_count + stub->output_count;
    begin(kernel);
    if (!inputs || !outputs) {
        return opsmith_refuse(call, OPSMITH_ERROR_ARGUMENT, "inputs or outputs is NULL");
    }
    for (int slot = 0; slot < count; ++slot) {
        const int n = slot - stub->input_count;
        regions[slot] = region_of(n < 0 ? inputs[slot].buffer : outputs[n].buffer);
        call->aligned &= regions[slot].start % OPSMITH_PACK_BYTES == 0;
    }
    regions[count] = region_of(workspace);
    call->in_place = opsmith_is_in_place(stub, regions);
    regions[count + 1] = region_of(flag);
    call->shares_flag = flag.memory != 0;
    int status = call->shares_flag ? opsmith_check_flag(call, regions[count + 1]) : OPSMITH_OK;
    if (!status && !is_as_last(call, inputs, outputs, values)) {
        status = plan(kernel, inputs, outputs, values);
        if (!status) {
            keep_as_last(call);
        }
    }
    return status ? status : opsmith_check_regions(call, regions);
}

static int start_check(kernel_t *kernel, buffer_t workspace)
{
    if (!kernel) {
        return OPSMITH_ERROR_ARGUMENT;
    }
    begin(kernel);
    const uint64_t needed = 2 * opsmith_flag_bytes(kernel->call.stub);
    return opsmith_check_workspace(&kernel->call, region_of(workspace).bytes, needed);
}

static int start_flag_check(kernel_t *kernel, buffer_t flag)
{
    if (!kernel) {
        return OPSMITH_ERROR_ARGUMENT;
    }
    begin(kernel);
    return opsmith_check_flag(&kernel->call, region_of(flag));
}

static int finish_check(kernel_t *kernel, int32_t flag)
{
    if (!flag) {
        return OPSMITH_OK;
    }
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_INDEX, "an index is out of range for its axis");
}

/* Clears the results, and returns the options to use. */
static const opsmith_options *start_create(const opsmith_options *options, kernel_t **kernel)
{
    static const opsmith_options defaults = {0, 0, 0, NULL, 0};
    if (kernel) {
        *kernel = NULL;
    }
    if (options && options->error_bytes) {
        options->error[0] = '\0';
    }
    return options ? options : &defaults;
}

/* Hands over a new handle, or else its message. */
static int finish_create(int status, kernel_t *made, const opsmith_options *options, kernel_t **kernel)
{
    if (!status) {
        *kernel = made;
        return OPSMITH_OK;
    }
    if (options->error_bytes && !options->error[0]) {
        snprintf(options->error, options->error_bytes, "%s",
                made ? made->call.message : opsmith_status_message(status));
    }
    API(destroy)(made);
    return status;
}

int API(query)(kernel_t *kernel, const tensor_t *inputs, const int64_t *values,
        opsmith_shape *output_shapes, size_t *workspace_bytes)
{
    if (!kernel) {
        return OPSMITH_ERROR_ARGUMENT;
    }
    opsmith_call *call = &kernel->call;
    begin(kernel);
    if (!inputs) {
        return opsmith_refuse(call, OPSMITH_ERROR_ARGUMENT, "inputs is NULL");
    }
    /* The workspace must do wherever the tensors turn out to start. */
    uint64_t bytes = 0;
    for (int aligned = 0; aligned <= 1; ++aligned) {
        call->aligned = aligned;
        const int status = plan(kernel, inputs, NULL, values);
        if (status) {
            return status;
        }
        bytes = opsmith_workspace_bytes(call) > bytes ? opsmith_workspace_bytes(call) : bytes;
    }
    if (bytes != (size_t)bytes) {
        return opsmith_refuse(call, OPSMITH_ERROR_OVERFLOW, "the workspace's size overflows size_t");
    }
    for (int n = 0; output_shapes && n < call->stub->output_count; ++n) {
        output_shapes[n] = call->shapes[call->stub->input_count + n];
    }
    if (workspace_bytes) {
        *workspace_bytes = (size_t)bytes;
    }
    return OPSMITH_OK;
}

const char *API(last_error)(const kernel_t *kernel)
{
    return kernel ? kernel->call.message : "the handle is NULL";
}

const char *API(last_variant)(const kernel_t *kernel)
{
    return kernel ? kernel->call.variant : "";
}
