#include "graph.h"

#include "ggml-backend.h"

Graph::Graph(const Case &given, Side side, Threads threads)
    : tensors(side == Side::MAGNITUDES), side(side), threads(threads),
      make_node(prepare(tensors, given, side == Side::OPSMITH)),
      graph(ggml_new_graph(tensors.context)) {
    grow_to(1);
}

void Graph::add_node() {
    ggml_tensor *node = make_node();
    if (side == Side::OPSMITH) {
        request = request_for(node);
        node = adaptor.node(tensors.context, request);
    }
    if (output) {
        node->data = output->data;  // as ggml's allocator reuses memory
    } else {
        if (!node->view_src) tensors.allocate(node);
        output = node;
    }
    ggml_build_forward_expand(graph, node);
}

void Graph::grow_to(int nodes) {
    for (; node_count < nodes; ++node_count) add_node();
    plan = ggml_graph_plan(graph, threads.count, threads.pool);
    // ggml plans fewer threads if no node asks for all. In a model, the matrix products do.
    plan.n_threads = threads.count;
    scratch.resize(plan.work_size * threads.count);
    plan.work_data = scratch.data();
}

void Graph::compute() {
    if (ggml_graph_compute(graph, &plan) != GGML_STATUS_SUCCESS) {
        throw std::runtime_error("ggml could not compute the graph");
    }
}

bool Graph::is_supported() const {
    const ggml_backend_dev_t cpu = ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
    return ggml_backend_dev_supports_op(cpu, output);
}
