/* SPDX-License-Identifier: MIT */
/* The checks that every backend makes before it enqueues anything. Internal. */
#ifndef OPSMITH_CHECKS_H
#define OPSMITH_CHECKS_H

#include "opsmith_plan.h"

/* Where a buffer lies: in a memory object, or for CUDA in the one address space. */
typedef struct {
    const void *space;
    uint64_t start, bytes;
    const void *owner; /* of the memory: a sub-buffer's parent, or else the space itself */
    uint64_t origin;   /* of the space, in its owner */
} opsmith_region;

/* A call has one for each tensor, then the workspace's, and then the shared flag's. */
#define OPSMITH_MAX_REGIONS (OPSMITH_MAX_TENSORS + 2)

static inline int opsmith_overlap(
        const opsmith_region *a, int64_t a_bytes, const opsmith_region *b, int64_t b_bytes)
{
    const uint64_t a_start = a->origin + a->start, b_start = b->origin + b->start;
    return a->owner == b->owner && a_bytes && b_bytes && a_start < b_start + (uint64_t)b_bytes
            && b_start < a_start + (uint64_t)a_bytes;
}

static inline void opsmith_init_call(opsmith_call *call, const opsmith_stub *stub,
        const opsmith_options *options, int64_t device_units)
{
    call->stub = stub;
    call->units = options->units > 0 ? options->units : device_units;
    call->narrow_limit = options->wide ? -1 : INT32_MAX;
    call->variant = "";
    call->aligned = 1;
}

static inline int opsmith_check_shape(opsmith_call *call, int slot, const opsmith_shape *shape)
{
    const char *name = call->stub->tensors[slot].name;
    if (shape->rank < 0 || shape->rank > OPSMITH_MAX_RANK) {
        return opsmith_refuse(call, OPSMITH_ERROR_RANK, "%s has rank %d, but the limit is rank %d",
                name, shape->rank, OPSMITH_MAX_RANK);
    }
    if (opsmith_least_extent(*shape) < 0) {
        return opsmith_refuse(call, OPSMITH_ERROR_SHAPE, "%s has a negative extent", name);
    }
    return OPSMITH_OK;
}

/* Notes how much memory the tensor spans, if its strides are the kernel's. */
static inline int opsmith_check_strides(opsmith_call *call, int slot)
{
    int *overflowed = &call->overflowed;
    const opsmith_shape *shape = &call->shapes[slot];
    const int64_t count = opsmith_count_of(overflowed, *shape);
    int64_t span = count;
    if (count && (call->has_view[slot] || call->strides[slot])) {
        const opsmith_shape dense = opsmith_dense_strides(overflowed, *shape);
        const opsmith_shape wanted = call->has_view[slot] ? call->views[slot] : dense;
        const int64_t *given = call->strides[slot] ? call->strides[slot] : dense.extents;
        span = 1;
        for (int dim = 0; dim < shape->rank; ++dim) {
            if (shape->extents[dim] > 1 && given[dim] != wanted.extents[dim]) {
                const opsmith_text strides = opsmith_shape_text(wanted);
                return opsmith_refuse(call, OPSMITH_ERROR_STRIDE,
                        "%s must have strides %s, but stride %d is %" PRId64,
                        call->stub->tensors[slot].name, strides.text, dim, given[dim]);
            }
            span = opsmith_add(overflowed, span,
                    opsmith_mul(overflowed, shape->extents[dim] - 1, wanted.extents[dim]));
        }
    }
    call->spans[slot] = opsmith_mul(overflowed, span, call->stub->tensors[slot].size);
    return *overflowed ? opsmith_refuse(call, OPSMITH_ERROR_OVERFLOW, "overflow") : OPSMITH_OK;
}

/* From an aligned start the workspace holds the bad-index flag, if any, and then the scratch. */
static inline uint64_t opsmith_flag_bytes(const opsmith_stub *stub)
{
    return stub->checks_indices ? OPSMITH_SCRATCH_ALIGNMENT : 0;
}

static inline uint64_t opsmith_aligned(uint64_t start)
{
    return start + (0 - start) % OPSMITH_SCRATCH_ALIGNMENT;
}

static inline uint64_t opsmith_workspace_bytes(const opsmith_call *call)
{
    const uint64_t used = opsmith_flag_bytes(call->stub) + (uint64_t)call->scratch_bytes;
    return used ? used + OPSMITH_SCRATCH_ALIGNMENT : 0;
}

/* Whether two tensors of one shape have each element at the same offset. */
static inline int opsmith_lie_alike(opsmith_call *call, int a, int b)
{
    if (!call->has_view[a] && !call->has_view[b]) {
        return 1;
    }
    const opsmith_shape dense = opsmith_dense_strides(&call->overflowed, call->shapes[a]);
    const int64_t *first = call->has_view[a] ? call->views[a].extents : dense.extents;
    const int64_t *second = call->has_view[b] ? call->views[b].extents : dense.extents;
    int alike = 1;
    for (int dim = 0; dim < dense.rank; ++dim) {
        alike &= call->shapes[a].extents[dim] <= 1 || first[dim] == second[dim];
    }
    return alike;
}

/* Plans a call whose inputs' shapes and strides are set. */
static inline int opsmith_plan_call(opsmith_call *call, const int64_t *values)
{
    const opsmith_stub *stub = call->stub;
    int status = OPSMITH_OK;
    call->values = values;
    call->scratch_count = call->launch_count = 0;
    call->scratch_bytes = 0;
    memset(call->has_view, 0, sizeof call->has_view);
    if (stub->value_count && !values) {
        return opsmith_refuse(call, OPSMITH_ERROR_VALUE, "values is NULL, but the kernel takes %d",
                stub->value_count);
    }
    for (int slot = 0; !status && slot < stub->input_count; ++slot) {
        status = opsmith_check_shape(call, slot, &call->shapes[slot]);
    }
    status = status ? status : stub->plan(call);
    opsmith_add(&call->overflowed, call->scratch_bytes, 2 * OPSMITH_SCRATCH_ALIGNMENT);
    for (int slot = 0; !status && slot < stub->input_count + stub->output_count; ++slot) {
        if (slot >= stub->input_count) {
            call->strides[slot] = call->has_view[slot] ? call->views[slot].extents : NULL;
        }
        status = opsmith_check_strides(call, slot);
    }
    if (!status) {
        call->spans[stub->input_count + stub->output_count] = (int64_t)opsmith_workspace_bytes(call);
        call->spans[stub->input_count + stub->output_count + 1] = sizeof(int32_t);
        call->replaces = call->in_place && opsmith_lie_alike(call, 0, stub->input_count);
    }
    return status;
}

static inline int opsmith_check_workspace(opsmith_call *call, uint64_t bytes, uint64_t needed)
{
    if (bytes >= needed) {
        return OPSMITH_OK;
    }
    return opsmith_refuse(call, OPSMITH_ERROR_WORKSPACE,
            "the workspace must have %" PRIu64 " bytes, not %" PRIu64, needed, bytes);
}

static inline int opsmith_is_in_place(const opsmith_stub *stub, const opsmith_region *regions)
{
    const opsmith_region *data = &regions[0], *out = &regions[stub->input_count];
    return stub->replaces_input && data->space == out->space && data->start == out->start;
}

static inline int opsmith_check_flag(opsmith_call *call, opsmith_region flag)
{
    if (flag.bytes < sizeof(int32_t)) {
        return opsmith_refuse(call, OPSMITH_ERROR_BUFFER, "the flag must have 4 bytes");
    }
    if (flag.start % sizeof(int32_t)) {
        return opsmith_refuse(call, OPSMITH_ERROR_ALIGNMENT, "the flag must start at a multiple of 4 bytes");
    }
    return OPSMITH_OK;
}

static inline const char *opsmith_region_name(const opsmith_stub *stub, int slot)
{
    const int count = stub->input_count + stub->output_count;
    return slot < count ? stub->tensors[slot].name : slot == count ? "the workspace" : "the flag";
}

static inline int opsmith_check_regions(opsmith_call *call, const opsmith_region *regions)
{
    const int64_t *spans = call->spans;
    const opsmith_stub *stub = call->stub;
    const int count = stub->input_count + stub->output_count;
    for (int slot = 0; slot < count; ++slot) {
        const opsmith_tensor_info *tensor = &stub->tensors[slot];
        if (regions[slot].bytes < (uint64_t)spans[slot]) {
            return opsmith_refuse(call, OPSMITH_ERROR_BUFFER,
                    "%s spans %" PRId64 " bytes, but its buffer has %" PRIu64, tensor->name,
                    spans[slot], regions[slot].bytes);
        }
        if (spans[slot] && (regions[slot].start & (uint64_t)(tensor->size - 1))) {
            return opsmith_refuse(call, OPSMITH_ERROR_ALIGNMENT,
                    "%s must start at a multiple of %d bytes", tensor->name, tensor->size);
        }
    }
    if (opsmith_check_workspace(call, regions[count].bytes, (uint64_t)spans[count])) {
        return OPSMITH_ERROR_WORKSPACE;
    }
    for (int slot = stub->input_count; slot <= count + call->shares_flag; ++slot) {
        for (int other = call->replaces && slot == stub->input_count; other < slot; ++other) {
            if (opsmith_overlap(&regions[slot], spans[slot], &regions[other], spans[other])) {
                return opsmith_refuse(call, OPSMITH_ERROR_OVERLAP, "%s overlaps %s",
                        opsmith_region_name(stub, slot), opsmith_region_name(stub, other));
            }
        }
    }
    return OPSMITH_OK;
}

/* A launch's buffer: which region it is in, its start in bytes, and its element size. */
typedef struct {
    int region, size;
    uint64_t start;
} opsmith_place;

static inline opsmith_place opsmith_locate(
        const opsmith_call *call, const opsmith_region *regions, int slot)
{
    const opsmith_stub *stub = call->stub;
    if (slot < OPSMITH_BAD_INDEX) {
        return (opsmith_place){slot, stub->tensors[slot].size, regions[slot].start};
    }
    const int workspace = stub->input_count + stub->output_count;
    if (slot == OPSMITH_BAD_INDEX && call->shares_flag) {
        return (opsmith_place){workspace + 1, 4, regions[workspace + 1].start};
    }
    opsmith_place place = {workspace, 4, opsmith_aligned(regions[workspace].start)};
    if (slot != OPSMITH_BAD_INDEX) {
        const int array = slot - OPSMITH_FIRST_SCRATCH;
        place.size = call->scratch_sizes[array];
        place.start += opsmith_flag_bytes(stub) + (uint64_t)call->scratch_offsets[array];
        /* With no scratch there may be no workspace to point into. */
        place.start = call->scratch_bytes ? place.start : 0;
    }
    return place;
}

#endif
