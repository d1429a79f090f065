// One side of a case: a graph of ggml's own nodes, or of Opsmith's in their place.
#pragma once

#include "ggml-cpu.h"
#include "nodes.h"
#include "ops.h"

enum class Side { GGML, OPSMITH, MAGNITUDES };  // the last is ggml, on the inputs' magnitudes

struct Threads {
    int count;
    ggml_threadpool *pool;
};

class Graph {
public:
    // It starts with one node. For Opsmith's side it may throw Unserved.
    Graph(const Case &given, Side side, Threads threads);

    void grow_to(int nodes);
    void compute();
    bool is_supported() const;  // by its own account, by ggml's CPU backend

    Tensors tensors;
    Adaptor adaptor;
    ggml_tensor *output = nullptr;  // of the first node. The others write the same memory.
    Request request = {};           // on Opsmith's side

private:
    void add_node();

    const Side side;
    const Threads threads;
    const NodeMaker make_node;
    ggml_cgraph *const graph;
    int node_count = 0;
    ggml_cplan plan = {};
    std::vector<uint8_t> scratch;
};
