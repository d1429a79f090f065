#include "ops.h"

namespace {

using std::string;
using std::to_string;

string name_of(ggml_type type) {
    switch (type) {
    case GGML_TYPE_F32: return "float32";
    case GGML_TYPE_F16: return "float16";
    case GGML_TYPE_BF16: return "bfloat16";
    case GGML_TYPE_I32: return "int32";
    case GGML_TYPE_I64: return "int64";
    case GGML_TYPE_Q8_0: return "q8_0";
    case GGML_TYPE_Q4_0: return "q4_0";
    case GGML_TYPE_Q4_1: return "q4_1";
    case GGML_TYPE_Q5_0: return "q5_0";
    case GGML_TYPE_Q5_1: return "q5_1";
    case GGML_TYPE_Q4_K: return "q4_k";
    case GGML_TYPE_Q6_K: return "q6_k";
    default: throw Unserved("a quantised format that Opsmith lacks");
    }
}

// The kernel `stem` + `special` + `ending` if the spec has it, or else the general one.
const opsmith_native_op *kernel(const string &stem, const string &special = "",
                                const string &ending = "") {
    for (const string &name : {stem + special + ending, stem + ending}) {
        if (const opsmith_native_op *op = opsmith_native_find(name.c_str())) return op;
    }
    throw Unserved("the spec has no kernel " + stem + ending);
}

// ggml's dims in this order. Its dim 0 is the innermost.
Operand seen(ggml_tensor *tensor, std::initializer_list<int> order) {
    Operand operand{tensor, {}};
    for (int n : order) operand.dims.push_back(dim(tensor, n));
    return operand;
}

// Dims `low` and `low + 1` as one.
Dim merged(const ggml_tensor *tensor, int low) {
    return {tensor->ne[low] * tensor->ne[low + 1], dim(tensor, low).stride};
}

struct Window {
    struct Axis { int64_t taps, stride, pad, dilation; } x, y;

    // How the spec names a baked window: "_k3s2p1" has 3 taps, stride 2 and pad 1 on each axis.
    string name() const {
        const bool is_square = x.taps == y.taps && x.stride == y.stride && x.pad == y.pad;
        if (!is_square || x.dilation != 1 || y.dilation != 1) return "";
        return "_k" + to_string(x.taps) + "s" + to_string(x.stride) + "p" + to_string(x.pad);
    }

    std::map<string, int64_t> values() const {
        return {{"kx", x.taps}, {"sx", x.stride}, {"px", x.pad}, {"dx", x.dilation},
                {"ky", y.taps}, {"sy", y.stride}, {"py", y.pad}, {"dy", y.dilation}};
    }
};

// IM2COL and CONV_2D_DW both have strides, pads and dilations in this order.
Window window_of_weights(const ggml_tensor *node) {
    const int32_t *given = node->op_params;
    const int64_t *taps = node->src[0]->ne;
    return {{taps[0], given[0], given[2], given[4]}, {taps[1], given[1], given[3], given[5]}};
}

bool is_dense_matrix(const ggml_tensor *tensor) {
    return ggml_is_matrix(tensor) && ggml_is_contiguous(tensor);
}

Request get_rows(ggml_tensor *node) {
    ggml_tensor *table = node->src[0], *rows = node->src[1];
    const string type = table->type == node->type ? "b4" : name_of(table->type);
    const int64_t work = ggml_nelements(node);
    const opsmith_native_op *plain = opsmith_native_find(("get_rows_matrix_" + type).c_str());
    if (plain && is_dense_matrix(table) && ggml_is_contiguous(rows)) {
        return {plain, {seen(table, {1, 0}), seen(rows, {0}), seen(node, {1, 0})}, work};
    }
    return {kernel("get_rows_" + type),
            {seen(table, {3, 2, 1, 0}), seen(rows, {2, 1, 0}), seen(node, {3, 2, 1, 0})}, work};
}

Request get_rows_back(ggml_tensor *node) {
    ggml_tensor *grad = node->src[0], *rows = node->src[1];
    Operand used = seen(grad, {1, 0});
    used.dims[0].extent = rows->ne[0];  // ggml allows more rows than there are indices
    return {kernel("get_rows_back_" + name_of(grad->type)),
            {used, seen(rows, {0}), seen(node, {1, 0})},
            ggml_nelements(node) + ggml_nelements(grad), {{"rows", node->ne[1]}}};
}

// ggml repeats the indices along dims 2 and 3, so each is split into repeats and one period.
Operand in_periods(ggml_tensor *tensor, const ggml_tensor *rows) {
    Operand operand{tensor, {}};
    for (int n : {3, 2}) {
        const auto [extent, stride] = dim(tensor, n);
        const int64_t period = rows->ne[n - 1];
        operand.dims.push_back({extent / period, stride * period});
        operand.dims.push_back({period, stride});
    }
    operand.dims.push_back(dim(tensor, 1));
    operand.dims.push_back(dim(tensor, 0));
    return operand;
}

Request set_rows(ggml_tensor *node) {
    ggml_tensor *updates = node->src[0], *rows = node->src[1], *table = node->src[2];
    if (table->type == GGML_TYPE_Q4_K || table->type == GGML_TYPE_Q6_K) {
        throw Unserved("a quantised format that Opsmith only reads");
    }
    const string from = name_of(updates->type), to = name_of(table->type);
    const string way = ggml_is_quantized(table->type) ? to + "_from_" + from : from + "_to_" + to;
    const string types = way + "_" + name_of(rows->type);
    const int64_t work = ggml_nelements(updates);
    const opsmith_native_op *plain = opsmith_native_find(("set_rows_matrix_" + types).c_str());
    if (plain && is_dense_matrix(table) && is_dense_matrix(updates) && ggml_is_contiguous(rows)) {
        return {plain,
                {seen(table, {1, 0}), seen(rows, {0}), seen(updates, {1, 0}), seen(node, {1, 0})},
                work};
    }
    const Dim repeats3{table->ne[3] / rows->ne[2], 0}, repeats2{table->ne[2] / rows->ne[1], 0};
    const Operand indices{rows, {repeats3, dim(rows, 2), repeats2, dim(rows, 1), dim(rows, 0)}};
    return {kernel("set_rows_" + types),
            {in_periods(table, rows), indices, in_periods(updates, rows), in_periods(node, rows)},
            work};
}

Request reduce_rows(ggml_tensor *node, const string &name) {
    ggml_tensor *x = node->src[0];
    return {kernel(name), {seen(x, {3, 2, 1, 0}), seen(node, {3, 2, 1})}, ggml_nelements(x)};
}

Request argmax(ggml_tensor *node) {
    ggml_tensor *x = node->src[0];
    return {kernel("argmax"), {seen(x, {1, 0}), seen(node, {0})}, ggml_nelements(x)};
}

Request pool_2d(ggml_tensor *node) {
    ggml_tensor *x = node->src[0];
    const int32_t *given = node->op_params;
    const Window window{{given[1], given[3], given[5], 1}, {given[2], given[4], given[6], 1}};
    const bool is_global = window.x.taps == x->ne[0] && window.y.taps == x->ne[1]
                           && window.x.pad == 0 && window.y.pad == 0;
    const string stem = given[0] == GGML_OP_POOL_MAX ? "max_pool" : "avg_pool";
    return {kernel(stem, is_global ? "_global" : window.name(), "_" + name_of(x->type)),
            {seen(x, {3, 2, 1, 0}), seen(node, {3, 2, 1, 0})},
            ggml_nelements(node) * window.x.taps * window.y.taps, window.values()};
}

Request im2col(ggml_tensor *node) {
    ggml_tensor *image = node->src[1];
    Window window = window_of_weights(node);
    const string types = "_" + name_of(image->type) + "_to_" + name_of(node->type);
    if (node->op_params[6]) {
        const Operand patches{node, {dim(node, 3), merged(node, 1), dim(node, 0)}};
        return {kernel("im2col_2d", window.name(), types), {seen(image, {3, 2, 1, 0}), patches},
                ggml_nelements(node), window.values()};
    }
    window.y = window.x;
    return {kernel("im2col_1d", window.name(), types),
            {seen(image, {2, 1, 0}), seen(node, {2, 1, 0})}, ggml_nelements(node), window.values()};
}

// The weights are [C, 1, taps, taps] in either layout. ggml's own kernel wants their channels last
// when the image's are, so a runtime would load them in the order that its kernel takes.
Request conv_2d_dw(ggml_tensor *node) {
    ggml_tensor *weights = node->src[0], *x = node->src[1];
    if (weights->type != x->type) throw Unserved("weights of another type than the input");
    const Window window = window_of_weights(node);
    const bool is_planar = ggml_is_contiguous(x);
    const auto image = [&](ggml_tensor *tensor) {
        return is_planar ? seen(tensor, {3, 2, 1, 0}) : seen(tensor, {3, 1, 0, 2});
    };
    return {kernel(is_planar ? "depthwise_nchw" : "depthwise_nhwc", window.name()),
            {image(x), seen(weights, {3, 2, 1, 0}), image(node)},
            ggml_nelements(node) * window.x.taps * window.y.taps, window.values()};
}

Request conv_transpose_1d(ggml_tensor *node) {
    ggml_tensor *weights = node->src[0], *x = node->src[1];
    if (weights->type != x->type) throw Unserved("weights of another type than the input");
    const Window::Axis axis{weights->ne[0], node->op_params[0], 0, 1};
    const Window window{axis, axis};
    return {kernel("conv_transpose_1d", window.name()),
            {seen(x, {2, 1, 0}), seen(weights, {2, 1, 0}), seen(node, {2, 1, 0})},
            ggml_nelements(weights) * x->ne[0], window.values()};
}

}  // namespace

Request request_for(ggml_tensor *node) {
    switch (node->op) {
    case GGML_OP_GET_ROWS: return get_rows(node);
    case GGML_OP_GET_ROWS_BACK: return get_rows_back(node);
    case GGML_OP_SET_ROWS: return set_rows(node);
    case GGML_OP_SUM_ROWS: return reduce_rows(node, "sum_rows");
    case GGML_OP_MEAN: return reduce_rows(node, "mean");
    case GGML_OP_ARGMAX: return argmax(node);
    case GGML_OP_POOL_2D: return pool_2d(node);
    case GGML_OP_IM2COL: return im2col(node);
    case GGML_OP_CONV_2D_DW: return conv_2d_dw(node);
    case GGML_OP_CONV_TRANSPOSE_1D: return conv_transpose_1d(node);
    default: throw Unserved("an op that this example leaves to ggml");
    }
}
