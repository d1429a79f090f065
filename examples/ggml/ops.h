// Which kernel of kernels.toml serves a node of ggml's, and how it sees the node's tensors.
#pragma once

#include "adaptor.h"

// The node stays with ggml. The message is the cause.
struct Unserved : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Throws Unserved.
Request request_for(ggml_tensor *node);
