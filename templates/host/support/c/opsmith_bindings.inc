/* SPDX-License-Identifier: MIT */
/* WebGPU's rules for what one dispatch may bind. A source's `Launch` is the other side of this. */

enum { POOL = 2, MOST_GROUPS = 65535, LAUNCH_WORDS = OPSMITH_WGPU_ALIGNMENT / 4 };

typedef struct {
    int binding, region, is_input;
    WGPUBuffer buffer; /* NULL where there is nothing to bind */
    uint64_t offset, end;
} bound_range;

/* What a dispatch's uniforms hold. Each of the two is a binding. */
typedef struct {
    int32_t launch[LAUNCH_WORDS];
    int32_t sizes[(OPSMITH_MAX_SIZES / LAUNCH_WORDS + 1) * LAUNCH_WORDS];
} uniform_block;

typedef struct {
    int count;
    bound_range ranges[OPSMITH_MAX_BUFFERS];
    int shares_buffers; /* an input lies in a buffer that is written, so all must be writable */
} dispatch_plan;

static uint64_t bytes_in_slot(const opsmith_call *call, int slot)
{
    if (slot <= OPSMITH_BAD_INDEX) {
        return slot == OPSMITH_BAD_INDEX ? sizeof(int32_t) : (uint64_t)call->spans[slot];
    }
    const int next = slot - OPSMITH_FIRST_SCRATCH + 1;
    const int64_t end = next < call->scratch_count ? call->scratch_offsets[next] : call->scratch_bytes;
    return (uint64_t)(end - call->scratch_offsets[next - 1]);
}

/* The bindings of a launch, with no buffers yet. */
static dispatch_plan bindings_of(const opsmith_call *call, const opsmith_launch *launch)
{
    const opsmith_function *function = &call->stub->functions[launch->function];
    dispatch_plan plan = {0};
    for (int n = 0; n < launch->buffer_count; ++n) {
        const int slot = launch->buffers[n];
        if (function->bindings[n] && !(function->pools_scratch && slot >= OPSMITH_FIRST_SCRATCH)) {
            plan.ranges[plan.count].binding = function->bindings[n];
            plan.ranges[plan.count++].is_input = slot < call->stub->input_count;
        }
    }
    if (function->pools_scratch) {
        plan.ranges[plan.count++].binding = POOL;
    }
    return plan;
}

static int uses_output(const opsmith_call *call, const opsmith_launch *launch)
{
    int found = 0;
    for (int n = 0; n < launch->buffer_count; ++n) {
        found |= launch->buffers[n] == call->stub->input_count
                && call->stub->functions[launch->function].bindings[n];
    }
    return found;
}

static void place_arrays(const opsmith_call *call, const opsmith_launch *launch,
        const opsmith_region *regions, dispatch_plan *plan, uniform_block *uniforms)
{
    const opsmith_function *function = &call->stub->functions[launch->function];
    const int reads_output = call->in_place && uses_output(call, launch);
    bound_range *next = plan->ranges;
    for (int n = 0; n < launch->buffer_count; ++n) {
        const int slot = launch->buffers[n];
        const int is_pooled = function->pools_scratch && slot >= OPSMITH_FIRST_SCRATCH;
        if (!function->bindings[n]) {
            continue;
        }
        bound_range *range = is_pooled ? &plan->ranges[plan->count - 1] : next++;
        const opsmith_place place = opsmith_locate(call, regions, slot);
        const uint64_t first =
                is_pooled ? opsmith_locate(call, regions, OPSMITH_FIRST_SCRATCH).start : place.start;
        const uint64_t bytes = is_pooled ? (uint64_t)call->scratch_bytes : bytes_in_slot(call, slot);
        if (bytes && !(reads_output && slot == 0)) {
            range->region = place.region;
            range->buffer = (WGPUBuffer)regions[place.region].space;
            range->offset = first - first % OPSMITH_WGPU_ALIGNMENT;
            range->end = (first + bytes + 3) / 4 * 4;
            uniforms->launch[function->bindings[n]] =
                    (int32_t)((place.start - range->offset) / (uint64_t)place.size);
        }
    }
}

static int check_ranges(opsmith_call *call, const dispatch_plan *plan, uint64_t most_bytes)
{
    const bound_range *end = plan->ranges + plan->count;
    for (const bound_range *a = plan->ranges; a < end; ++a) {
        const char *name = opsmith_region_name(call->stub, a->region);
        if (a->end - a->offset > most_bytes) {
            return opsmith_refuse(call, OPSMITH_ERROR_UNSUPPORTED, "%s takes %" PRIu64 " bytes, but the "
                    "device's maxStorageBufferBindingSize allows %" PRIu64, name,
                            a->end - a->offset, most_bytes);
        }
        if (a->buffer && a->end > wgpuBufferGetSize(a->buffer)) {
            return opsmith_refuse(call, OPSMITH_ERROR_BUFFER, "the buffer of %s must have %" PRIu64
                    " bytes, since WebGPU binds whole words", name, a->end);
        }
        for (const bound_range *b = a + 1; b < end && (plan->shares_buffers || !a->is_input); ++b) {
            if (a->buffer == b->buffer && a->offset < b->end && b->offset < a->end) {
                return opsmith_refuse(call, OPSMITH_ERROR_ALIGNMENT, "WebGPU cannot bind both %s and %s, "
                        "which share 256 bytes of one buffer: start each at its own multiple of 256",
                        name, opsmith_region_name(call->stub, b->region));
            }
        }
    }
    return OPSMITH_OK;
}

static int plan_dispatch(opsmith_call *call, const opsmith_launch *launch, const opsmith_region *regions,
        uint64_t most_bytes, dispatch_plan *plan, uniform_block *uniforms)
{
    memset(uniforms, 0, sizeof *uniforms);
    uniforms->launch[0] = (int32_t)launch->groups;
    uniforms->launch[1] = (int32_t)call->in_place;
    for (int n = 0; n < launch->size_count; ++n) {
        uniforms->sizes[n] = (int32_t)launch->sizes[n];
    }
    *plan = bindings_of(call, launch);
    place_arrays(call, launch, regions, plan, uniforms);
    const bound_range *end = plan->ranges + plan->count;
    for (const bound_range *a = plan->ranges; a < end; ++a) {
        for (const bound_range *b = plan->ranges; b < end; ++b) {
            plan->shares_buffers |= a->buffer && a->buffer == b->buffer && a->is_input && !b->is_input;
        }
    }
    return check_ranges(call, plan, most_bytes);
}
