// Runs Opsmith's native kernels as custom ops of a ggml graph, on ggml's threads.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "ggml.h"
#include "native/opsmith_native.h"

struct Dim { int64_t extent, stride; };

// Opsmith counts strides in elements, and sees a quantised row as its bytes.
inline Dim dim(const ggml_tensor *tensor, int n) {
    const int64_t stride = tensor->nb[n], size = ggml_type_size(tensor->type);
    if (!ggml_is_quantized(tensor->type)) return {tensor->ne[n], stride / size};
    if (n > 0) return {tensor->ne[n], stride};
    return {int64_t(ggml_row_size(tensor->type, tensor->ne[0])), 1};
}

struct Operand { ggml_tensor *tensor; std::vector<Dim> dims; };  // the outermost dim is first

// A dense tensor gets no strides, which spares each call the check of them.
inline opsmith_native_tensor describe(const Operand &operand, int64_t *strides) {
    const int rank = operand.dims.size();
    opsmith_native_tensor tensor = {{nullptr, 0, ggml_nbytes(operand.tensor)}, {rank, {}}, nullptr};
    for (int64_t n = rank - 1, dense = 1; n >= 0; dense *= operand.dims[n--].extent) {
        tensor.shape.extents[n] = operand.dims[n].extent;
        strides[n] = operand.dims[n].stride;
        if (strides[n] != dense) tensor.strides = strides;
    }
    return tensor;
}

struct Request {
    const opsmith_native_op *op;
    std::vector<Operand> operands;  // the inputs, and then the node to replace
    int64_t work;                   // about how many elements it reads
    std::map<std::string, int64_t> values = {};
};

// It serves one graph at a time, and must outlive the nodes that it makes.
class Adaptor {
public:
    Adaptor() = default;
    Adaptor(const Adaptor &) = delete;
    ~Adaptor() { for (auto [op, kernel] : kernels) opsmith_native_destroy(kernel); }

    // Prepares all but the addresses, which ggml's allocator gives later.
    ggml_tensor *node(ggml_context *context, const Request &request) {
        const opsmith_native_op *op = request.op;
        opsmith_native_kernel *&kernel = kernels[op];
        if (const int status = kernel ? OPSMITH_OK : opsmith_native_create(op, &kernel)) {
            throw std::runtime_error(opsmith_status_message(status));
        }
        Call &call = calls.emplace_back(Call{this, kernel, op->input_count});
        ggml_tensor *inputs[3];
        for (int n = 0; n <= op->input_count; ++n) {
            call.tensors.at(n) = describe(request.operands[n], call.strides[n]);
            if (n < op->input_count) inputs[n] = request.operands[n].tensor;
        }
        for (int n = 0; n < op->value_count; ++n) {
            call.values.at(n) = request.values.at(opsmith_native_info(op).value_names[n]);
        }
        size_t bytes;
        if (opsmith_native_query(kernel, &call.tensors[0], call.values.data(), nullptr, &bytes)) {
            throw std::runtime_error(opsmith_native_last_error(kernel));
        }
        workspace.resize(std::max(workspace.size(), bytes));

        const ggml_tensor *old = request.operands.back().tensor;
        const bool is_small = request.work < 65536;
        const ggml_custom_op_t run = is_small ? run_alone : run_together;
        const int count = op->input_count, tasks = is_small ? 1 : GGML_N_TASKS_MAX;
        ggml_tensor *made = old->view_src
            ? ggml_custom_inplace(context, inputs[0], inputs + 1, count - 1, run, tasks, &call)
            : ggml_custom_4d(context, old->type, old->ne[0], old->ne[1], old->ne[2], old->ne[3],
                             inputs, count, run, tasks, &call);
        std::copy_n(old->nb, GGML_MAX_DIMS, made->nb);
        return made;
    }

    // Whether any node has met an index out of range. Ask when the graph has been computed.
    bool saw_bad_index() {
        return !calls.empty() && opsmith_native_check_flag(calls[0].kernel, nullptr, options.flag);
    }

private:
    struct Call {
        Adaptor *owner;
        opsmith_native_kernel *kernel;
        int input_count;
        std::array<opsmith_native_tensor, 4> tensors = {};
        std::array<int64_t, 8> values = {};
        int64_t strides[4][6] = {};

        void run(ggml_tensor *node, int ith, int nth) {
            for (int n = 0; n < input_count; ++n) tensors[n].buffer.memory = node->src[n]->data;
            tensors[input_count].buffer.memory = node->data;
            std::vector<char> &room = owner->workspace;
            if (opsmith_native_run_in_team(kernel, ith, nth, &tensors[0], &tensors[input_count],
                                           values.data(), {room.data(), 0, room.size()},
                                           &owner->options)) {
                GGML_ABORT("%s", opsmith_native_last_error(kernel));
            }
        }
    };

    // All of a graph's threads enter every node, whatever its `tasks`.
    static void run_alone(ggml_tensor *node, int ith, int, void *call) {
        if (ith == 0) static_cast<Call *>(call)->run(node, 0, 1);
    }

    static void run_together(ggml_tensor *node, int ith, int nth, void *call) {
        Call own = *static_cast<const Call *>(call);
        own.run(node, ith, nth);
    }

    // ggml has a barrier after each node, so the nodes can share handles and a workspace.
    std::map<const opsmith_native_op *, opsmith_native_kernel *> kernels;
    std::vector<char> workspace;
    std::deque<Call> calls;
    int32_t flag = 0;
    const opsmith_native_run_options options = {{&flag, 0, sizeof flag}};
};
