// Runs model.onnx, which looks up each token's row of a table ("embed"), averages a sentence's rows
// ("pool"), and picks the largest column ("pick"). docs/onnx.md has the three commands.
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "native/opsmith_native.h"

namespace {

struct Tensor {
    opsmith_shape shape;
    std::vector<char> bytes;

    opsmith_native_tensor view() { return {{bytes.data(), 0, bytes.size()}, shape, nullptr}; }
};

template <class T> Tensor tensor_of(opsmith_shape shape, std::vector<T> values)
{
    const char *first = reinterpret_cast<const char *>(values.data());
    return {shape, {first, first + values.size() * sizeof(T)}};
}

class Node {
public:
    explicit Node(const char *name) : op(opsmith_native_find_node(name)), kernel(nullptr, opsmith_native_destroy)
    {
        opsmith_native_kernel *made;
        if (!op || opsmith_native_create(op, &made) != OPSMITH_OK) {
            throw std::runtime_error(std::string("there is no kernel for ") + name);
        }
        kernel.reset(made);
    }

    Tensor run(const std::vector<opsmith_native_tensor> &inputs, opsmith_native_buffer flag)
    {
        Tensor out;
        size_t workspace_bytes;
        require(opsmith_native_query(kernel.get(), inputs.data(), nullptr, &out.shape, &workspace_bytes));
        size_t bytes = opsmith_native_info(op).tensors[op->input_count].size;
        for (int dim = 0; dim < out.shape.rank; ++dim) {
            bytes *= out.shape.extents[dim];
        }
        out.bytes.resize(bytes);
        std::vector<char> workspace(workspace_bytes);
        const opsmith_native_tensor output = out.view();
        const opsmith_native_run_options options = {flag};
        require(opsmith_native_run_with(kernel.get(), nullptr, inputs.data(), &output, nullptr,
                {workspace.data(), 0, workspace.size()}, &options));
        return out;
    }

    void check(opsmith_native_buffer flag) { require(opsmith_native_check_flag(kernel.get(), nullptr, flag)); }

private:
    void require(int status)
    {
        if (status != OPSMITH_OK) {
            throw std::runtime_error(opsmith_native_last_error(kernel.get()));
        }
    }

    const opsmith_native_op *op;
    std::unique_ptr<opsmith_native_kernel, void (*)(opsmith_native_kernel *)> kernel;
};

}  // namespace

int main()
try {
    Node embed("embed"), pool("pool"), pick("pick");
    Tensor table = tensor_of<float>({2, {4, 3}}, {9, 0, 0, 0, 9, 0, 0, 0, 9, 1, 1, 1});
    Tensor tokens = tensor_of<int64_t>({2, {2, 3}}, {2, 3, 2, 1, 1, 0});

    int32_t had_bad_index = 0;  // one flag, and one check, for the whole graph
    const opsmith_native_buffer flag = {&had_bad_index, 0, sizeof had_bad_index};
    Tensor rows = embed.run({table.view(), tokens.view()}, flag);
    Tensor means = pool.run({rows.view()}, flag);
    Tensor picked = pick.run({means.view()}, flag);
    pick.check(flag);

    int64_t classes[2];
    std::memcpy(classes, picked.bytes.data(), sizeof classes);
    std::printf("classes: %d %d\n", int(classes[0]), int(classes[1]));
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
