#include "nodes.h"

namespace {

// The first `count` along one dim, with the tensor's own strides.
ggml_tensor *first_part(ggml_context *context, ggml_tensor *whole, int dim, int64_t count) {
    Extents ne = {whole->ne[0], whole->ne[1], whole->ne[2], whole->ne[3]};
    ne[dim] = count;
    const size_t *nb = whole->nb;
    return ggml_view_4d(context, whole, ne[0], ne[1], ne[2], ne[3], nb[1], nb[2], nb[3], 0);
}

// With `v`, only the first half of each row of indices is used.
ggml_tensor *used(ggml_context *context, const Case &given, ggml_tensor *whole, int dim = 0) {
    return given.flag("v") ? first_part(context, whole, dim, whole->ne[dim] / 2) : whole;
}

NodeMaker get_rows(Tensors &t, const Case &c) {
    const int64_t rows = c.number("m"), batch1 = c.number("be1"), batch2 = c.number("be2");
    ggml_tensor *table = t.values(c.type("type"), {c.number("n"), rows, batch1, batch2});
    return [=, &t, &c] {
        const Extents extents = {c.number("r"), batch1, batch2, 1};
        ggml_tensor *indices = t.indices(GGML_TYPE_I32, extents, rows, Draw::ANY);
        return ggml_get_rows(t.context, table, used(t.context, c, indices));
    };
}

NodeMaker get_rows_back(Tensors &t, const Case &c) {
    const int64_t width = c.number("n"), rows = c.number("m");
    const int64_t count = c.number("r"), batch = c.number("b");
    ggml_tensor *table = t.shape_only(c.type("type"), {width, rows, batch, 1});
    ggml_tensor *grad = t.values(c.type("type"), {width, count, batch, 1});
    return [=, &t, &c] {
        ggml_tensor *indices = t.indices(GGML_TYPE_I32, {count, batch, 1, 1}, rows, Draw::ANY);
        return ggml_get_rows_back(t.context, grad, used(t.context, c, indices), table);
    };
}

ggml_tensor *widened(Tensors &t, const ggml_tensor *narrow) {
    const int64_t *ne = narrow->ne;
    ggml_tensor *wide = t.shape_only(GGML_TYPE_F32, {ne[0], ne[1], ne[2], ne[3]});
    t.allocate(wide);
    const ggml_to_float_t convert = ggml_get_type_traits(narrow->type)->to_float;
    convert(narrow->data, static_cast<float *>(wide->data), ggml_nelements(narrow));
    return wide;
}

NodeMaker set_rows(Tensors &t, const Case &c, bool for_opsmith) {
    const Extents ne = c.extents("ne"), repeats = c.extents("nr23");
    const int64_t count = c.number("r"), batch2 = ne[2] * repeats[0], batch3 = ne[3] * repeats[1];
    ggml_tensor *table = t.values(c.type("type_dst"), {ne[0], ne[1], batch2, batch3});
    ggml_tensor *updates = t.values(c.type("type_src"), {ne[0], count, batch2, batch3});
    ggml_tensor *theirs = used(t.context, c, c.flag("widened") ? widened(t, updates) : updates, 1);
    ggml_tensor *ours = used(t.context, c, updates, 1);
    const Draw draw = c.flag("consecutive") ? Draw::CONSECUTIVE : Draw::DISTINCT;
    return [=, &t, &c] {
        ggml_tensor *indices = t.indices(c.type("type_idx"), {count, ne[2], ne[3], 1}, ne[1], draw);
        ggml_tensor *node = ggml_set_rows(t.context, table, theirs, used(t.context, c, indices));
        if (for_opsmith) node->src[0] = ours;
        return node;
    };
}

NodeMaker reduce(Tensors &t, const Case &c, ggml_tensor *op(ggml_context *, ggml_tensor *)) {
    const Extents ne = c.extents("ne");
    ggml_tensor *x = t.values(c.type("type"), ne);
    if (c.flag("slice")) {  // every other matrix, of all batches but the first
        const size_t *nb = x->nb;
        x = ggml_view_4d(t.context, x, ne[0], ne[1], ne[2] / 2, ne[3] - 1, nb[1], 2 * nb[2], nb[3],
                         nb[3]);
    }
    if (c.flag("permute")) x = ggml_permute(t.context, x, 0, 2, 3, 1);
    return [=, &t] { return op(t.context, x); };
}

NodeMaker pool_2d(Tensors &t, const Case &c) {
    const std::string &kind = c.word("pool_type");
    if (kind != "max" && kind != "avg") throw BadCase("pool_type must be max or avg");
    ggml_tensor *x = t.values(c.type("type_input"), c.extents("ne_input"));
    return [=, &t, &c] {
        return ggml_pool_2d(t.context, x, kind == "max" ? GGML_OP_POOL_MAX : GGML_OP_POOL_AVG,
                            c.number("k0"), c.number("k1"), c.number("s0"), c.number("s1"),
                            c.number("p0"), c.number("p1"));
    };
}

NodeMaker im2col(Tensors &t, const Case &c) {
    ggml_tensor *image = t.values(c.type("type_input"), c.extents("ne_input"));
    ggml_tensor *weights = t.shape_only(c.type("type_kernel"), c.extents("ne_kernel"));
    return [=, &t, &c] {
        return ggml_im2col(t.context, weights, image, c.number("s0"), c.number("s1"),
                           c.number("p0"), c.number("p1"), c.number("d0"), c.number("d1"),
                           c.flag("is_2D"), c.type("dst_type"));
    };
}

// The same weights, with the channels innermost in memory.
ggml_tensor *with_channels_last(Tensors &t, const ggml_tensor *weights) {
    const int64_t *ne = weights->ne, taps = ne[0] * ne[1], channels = ne[3];
    const size_t size = ggml_type_size(weights->type);
    ggml_tensor *moved = t.shape_only(weights->type, {channels, 1, ne[0], ne[1]});
    t.allocate(moved);
    for (int64_t n = 0; n < channels * taps; ++n) {
        std::copy_n(static_cast<const char *>(weights->data) + n * size, size,
                    static_cast<char *>(moved->data) + (n % taps * channels + n / taps) * size);
    }
    return ggml_permute(t.context, moved, 3, 2, 0, 1);
}

NodeMaker conv_2d_dw(Tensors &t, const Case &c, bool for_opsmith) {
    const Extents ne = c.extents("ne_input");
    const bool channels_last = c.flag("cwhn");
    const Extents stored = channels_last ? Extents{ne[2], ne[0], ne[1], ne[3]} : ne;
    ggml_tensor *x = t.values(GGML_TYPE_F32, stored);
    ggml_tensor *weights = t.values(c.type("type_kernel"), c.extents("ne_kernel"));
    if (channels_last) x = ggml_permute(t.context, x, 2, 0, 1, 3);
    if (channels_last && !for_opsmith) weights = with_channels_last(t, weights);
    const int stride = c.number("stride"), pad = c.number("padding"), gap = c.number("dilation");
    return [=, &t] {
        return ggml_conv_2d_dw_direct(t.context, weights, x, stride, stride, pad, pad, gap, gap);
    };
}

NodeMaker conv_transpose_1d(Tensors &t, const Case &c) {
    ggml_tensor *x = t.values(GGML_TYPE_F32, c.extents("ne_input"));
    ggml_tensor *weights = t.values(GGML_TYPE_F32, c.extents("ne_kernel"));
    const int stride = c.number("s0"), pad = c.number("p0"), dilation = c.number("d0");
    return [=, &t] { return ggml_conv_transpose_1d(t.context, weights, x, stride, pad, dilation); };
}

}  // namespace

NodeMaker prepare(Tensors &tensors, const Case &given, bool for_opsmith) {
    const std::string &op = given.op;
    if (op == "GET_ROWS") return get_rows(tensors, given);
    if (op == "GET_ROWS_BACK") return get_rows_back(tensors, given);
    if (op == "SET_ROWS") return set_rows(tensors, given, for_opsmith);
    if (op == "SUM_ROWS") return reduce(tensors, given, ggml_sum_rows);
    if (op == "MEAN") return reduce(tensors, given, ggml_mean);
    if (op == "ARGMAX") return reduce(tensors, given, ggml_argmax);
    if (op == "POOL_2D") return pool_2d(tensors, given);
    if (op == "IM2COL") return im2col(tensors, given);
    if (op == "CONV_2D_DW") return conv_2d_dw(tensors, given, for_opsmith);
    if (op == "CONV_TRANSPOSE_1D") return conv_transpose_1d(tensors, given);
    throw BadCase("the op " + op + " is not one of this example's");
}
