/* SPDX-License-Identifier: MIT */
/* Reading an ONNX node: which kind of kernel it needs, and that kernel's run-time values. */
#include "opsmith_plan.h"

enum { KIND_BYTES = 128, MOST_AXES = 3 };

static int is_named(const char *text, const char *wanted)
{
    return text && wanted && strcmp(text, wanted) == 0;
}

static int op_has(const opsmith_onnx_node *node, const char *part)
{
    return strstr(node->op_type, part) != NULL;
}

static int is_whole(const opsmith_onnx_node *node)
{
    return node && node->op_type && node->shapes && (node->attributes || !node->attribute_count)
            && node->input_count > op_has(node, "Conv") && node->shapes[0].rank >= 0
            && node->shapes[0].rank <= OPSMITH_MAX_RANK;
}

/* An empty one if the node has none of that name. */
static opsmith_attribute attribute(const opsmith_onnx_node *node, const char *name)
{
    for (int n = 0; n < node->attribute_count; ++n) {
        if (is_named(node->attributes[n].name, name)) {
            return node->attributes[n];
        }
    }
    return (opsmith_attribute){name, 0, NULL, NULL};
}

static int64_t integer(const opsmith_onnx_node *node, const char *name, int place, int64_t otherwise)
{
    const opsmith_attribute found = attribute(node, name);
    return found.ints && place >= 0 && place < found.count ? found.ints[place] : otherwise;
}

/* How many a window slides along: 0 for an op that has none. */
static int spatial_count(const opsmith_onnx_node *node)
{
    if (op_has(node, "Col2Im")) {
        return attribute(node, "image_shape").count;
    }
    const int slides = op_has(node, "Conv") || (op_has(node, "Pool") && !op_has(node, "Global"));
    return slides ? node->shapes[0].rank - 2 : 0;
}

/* An `auto_pad` sets the number of windows itself. */
static int rounds_up(const opsmith_onnx_node *node)
{
    const char *auto_pad = attribute(node, "auto_pad").text;
    const int is_automatic = auto_pad && (strstr(auto_pad, "SAME") || strstr(auto_pad, "VALID"));
    return !is_automatic && integer(node, "ceil_mode", 0, 0);
}

/* Only an average that counts its padding can tell `ceil_mode` from more padding. */
static int bakes_ceil_mode(const opsmith_onnx_node *node)
{
    return rounds_up(node) && integer(node, "count_include_pad", 0, 0);
}

static void add_to_kind(char *kind, const char *what, int64_t value)
{
    if (value) {
        snprintf(kind + strlen(kind), KIND_BYTES - strlen(kind), " %s=%" PRId64, what, value);
    }
}

/* All that a kernel must bake, as `nodes` has it in the spec: "any MaxPool axes=2 indices=1". */
static void spell_kind(const opsmith_onnx_node *node, char *kind)
{
    const char *reduction = attribute(node, "reduction").text;
    const int reduces = reduction && !is_named(reduction, "none");
    snprintf(kind, KIND_BYTES, "any %s%s%s", node->op_type, reduces ? " " : "", reduces ? reduction : "");
    add_to_kind(kind, "axes", spatial_count(node));
    add_to_kind(kind, "batch_dims", integer(node, "batch_dims", 0, 0));
    add_to_kind(kind, "select_last_index", integer(node, "select_last_index", 0, 0) != 0);
    add_to_kind(kind, "bias", op_has(node, "Conv") && node->input_count > 2);
    add_to_kind(kind, "indices", node->output_count > 1);
    add_to_kind(kind, "storage_order", node->output_count > 1 && integer(node, "storage_order", 0, 0));
    add_to_kind(kind, "count_include_pad", integer(node, "count_include_pad", 0, 0) != 0);
    add_to_kind(kind, "ceil_mode", bakes_ceil_mode(node));
    add_to_kind(kind, "p", op_has(node, "LpPool") ? integer(node, "p", 0, 2) : 0);
}

static int takes(const opsmith_tensor_info *tensor, const char *dtype)
{
    int bits = is_named(dtype, "bool") ? 8 : 0;
    if (!dtype || tensor->dtype[0] != 'b' || tensor->dtype[2]) {
        return is_named(tensor->dtype, dtype);
    }
    sscanf(dtype, "%*[a-z]%3d", &bits);
    return bits == 8 * tensor->size;
}

static int types_suit(const opsmith_stub *stub, const opsmith_onnx_node *node)
{
    return takes(&stub->tensors[0], node->dtype)
            && (!stub->checks_indices || takes(&stub->tensors[1], node->index_dtype));
}

static int axes_mask(const opsmith_onnx_node *node, int64_t *mask)
{
    const int rank = node->shapes[0].rank, is_arg = op_has(node, "Arg");
    const int count = is_arg ? 1 : attribute(node, "axes").count;
    const int64_t all = (INT64_C(1) << rank) - 1;
    *mask = op_has(node, "Global") ? all & ~INT64_C(3)
            : count || integer(node, "noop_with_empty_axes", 0, 0) ? 0
            : all;
    for (int n = 0; n < count; ++n) {
        const int64_t axis = integer(node, is_arg ? "axis" : "axes", n, 0);
        if (axis < -rank || axis >= rank) {
            return OPSMITH_ERROR_VALUE;
        }
        *mask |= INT64_C(1) << (axis + rank) % rank;
    }
    return OPSMITH_OK;
}

typedef struct {
    int64_t size, taps, stride, dilation, output_padding, pads[2];
} window_axis;

/* Shares out a total as ONNX does: an odd one has more at the end only for SAME_UPPER. */
static void share_padding(const opsmith_onnx_node *node, int64_t total, window_axis *axis)
{
    const int is_upper = is_named(attribute(node, "auto_pad").text, "SAME_UPPER");
    axis->pads[!is_upper] = opsmith_max(total, 0) / 2;
    axis->pads[is_upper] = opsmith_max(total, 0) - axis->pads[!is_upper];
}

/* Turns auto_pad, output_shape and ceil_mode into plain pads. */
static int settle_padding(const opsmith_onnx_node *node, int n, window_axis *axis)
{
    const char *auto_pad = attribute(node, "auto_pad").text;
    const int is_same = auto_pad && strstr(auto_pad, "SAME");
    const int64_t size = axis->size, stride = axis->stride;
    int overflowed = 0;
    const int64_t extent = opsmith_mul(&overflowed, axis->taps - 1, axis->dilation) + 1;
    const int64_t stretched = opsmith_mul(&overflowed, size, stride);
    if (overflowed || extent > INT64_C(1) << 48 || stretched > INT64_C(1) << 60) {
        return OPSMITH_ERROR_OVERFLOW;
    }
    if (op_has(node, "ConvTranspose")) {
        const int place = attribute(node, "output_shape").count - spatial_count(node) + n;
        const int64_t wanted = integer(node, "output_shape", place, is_same ? stretched : 0);
        if (wanted > 0) {
            const int64_t cut = stretched - stride + extent + axis->output_padding - wanted;
            share_padding(node, cut, axis);
            axis->output_padding += opsmith_max(-cut, 0);
        }
    } else if (is_same) {
        share_padding(node, (opsmith_ceil_div(size, stride) - 1) * stride + extent - size, axis);
    } else if (rounds_up(node) && !bakes_ceil_mode(node)) {
        axis->pads[1] = opsmith_min(axis->pads[1] + stride - 1, extent - 1);
    }
    return OPSMITH_OK;
}

static int read_axis(const opsmith_onnx_node *node, int n, window_axis *axis)
{
    const int count = spatial_count(node), folds = op_has(node, "Col2Im");
    *axis = (window_axis){
        folds ? integer(node, "image_shape", n, 0) : node->shapes[0].extents[2 + n],
        op_has(node, "Conv") ? node->shapes[1].extents[2 + n]
                : integer(node, folds ? "block_shape" : "kernel_shape", n, 0),
        integer(node, "strides", n, 1),
        integer(node, "dilations", n, 1),
        integer(node, "output_padding", n, 0),
        {integer(node, "pads", n, 0), integer(node, "pads", count + n, 0)},
    };
    const int64_t least = LEAST(axis->size, axis->taps, axis->stride, axis->dilation);
    const int64_t most = MOST(axis->stride, axis->output_padding, axis->pads[0], axis->pads[1]);
    if (least < 1 || axis->output_padding < 0 || most > INT64_C(1) << 48) {
        return OPSMITH_ERROR_VALUE;
    }
    return settle_padding(node, n, axis);
}

/* A window's values are named for ONNX's lists and a place in them, as "strides1". */
static int window_value(const opsmith_onnx_node *node, const char *name, int64_t *value)
{
    const int count = spatial_count(node);
    char list[32];
    int place;
    window_axis axis;
    if (count < 1 || count > MOST_AXES || sscanf(name, "%31[a-z_]%1d", list, &place) != 2) {
        return OPSMITH_ERROR_VALUE;
    }
    const int status = read_axis(node, place % count, &axis);
    *value = is_named(list, "image_shape") ? axis.size
            : is_named(list, "kernel_shape") ? axis.taps
            : is_named(list, "strides") ? axis.stride
            : is_named(list, "dilations") ? axis.dilation
            : is_named(list, "output_padding") ? axis.output_padding
            : is_named(list, "pads") ? axis.pads[place >= count]
            : -1;
    return status || *value >= 0 ? status : OPSMITH_ERROR_VALUE;
}

static int value_for(const opsmith_onnx_node *node, const char *name, int64_t *value)
{
    if (is_named(name, "axis") || is_named(name, "group")) {
        *value = integer(node, name, 0, is_named(name, "group"));
        return OPSMITH_OK;
    }
    return is_named(name, "axes") ? axes_mask(node, value) : window_value(node, name, value);
}
