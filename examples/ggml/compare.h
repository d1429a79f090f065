// Judging Opsmith's output by ggml's.
#pragma once

#include <stdexcept>

#include "ggml.h"

struct Difference : std::runtime_error {
    using std::runtime_error::runtime_error;
};

enum class Agreement {
    FULL,
    BUT_FOR_ROUNDED_CODES,  // a value lies halfway between two codes, and each side took another
    BUT_FOR_EMPTY_WINDOWS,  // a maximum over only padding is -inf here, and -FLT_MAX in ggml
};

// Whether the order of its additions changes this node's result.
bool is_sum(const ggml_tensor *node);

// Both outputs must have the same bytes, and so must the margins around them. A sum may differ by
// a millionth of `magnitudes`, which is NULL for other ops. Throws Difference. It changes `ours`.
Agreement compare(const ggml_tensor *theirs, ggml_tensor *ours, const ggml_tensor *magnitudes);
