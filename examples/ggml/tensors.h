// The tensors of one graph: their memory, and random contents that are the same in every instance.
#pragma once

#include <cstdlib>
#include <memory>
#include <random>
#include <vector>

#include "cases.h"

enum class Draw { ANY, DISTINCT, CONSECUTIVE };  // of the indices in one row

class Tensors {
public:
    static constexpr size_t MARGIN = 4096;  // bytes around each tensor, which nothing may write

    // With `magnitudes`, no value is negative, so a sum gives the scale of its own error.
    explicit Tensors(bool magnitudes);
    Tensors(const Tensors &) = delete;
    ~Tensors() { ggml_free(context); }

    ggml_tensor *values(ggml_type type, Extents extents);
    ggml_tensor *indices(ggml_type type, Extents extents, int64_t limit, Draw draw);
    ggml_tensor *shape_only(ggml_type type, Extents extents);
    void allocate(ggml_tensor *tensor);
    void draw_indices_again();

    ggml_context *const context;

private:
    struct Indices { ggml_tensor *tensor; int64_t limit; Draw draw; };

    void fill(const Indices &indices);

    const bool magnitudes;
    std::mt19937 random;
    std::vector<std::unique_ptr<char, decltype(&std::free)>> blocks;
    std::vector<Indices> all_indices;
};
