#include "tensors.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "ggml-cpu.h"

namespace {

constexpr int UNWRITTEN = 0x7b;  // a huge number in every float type
// A large table repeats itself after this many rows, since making them is slow. It is a prime.
constexpr int64_t DISTINCT_ROWS = 2039;

}  // namespace

Tensors::Tensors(bool magnitudes)
    : context(ggml_init({8 << 20, nullptr, /* no_alloc */ true})), magnitudes(magnitudes) {}

ggml_tensor *Tensors::shape_only(ggml_type type, Extents extents) {
    return ggml_new_tensor(context, type, GGML_MAX_DIMS, extents.data());
}

void Tensors::allocate(ggml_tensor *tensor) {
    const size_t bytes = GGML_PAD(ggml_nbytes(tensor), MARGIN) + 2 * MARGIN;
    char *block = static_cast<char *>(std::aligned_alloc(MARGIN, bytes));
    if (!block) throw std::bad_alloc();
    blocks.emplace_back(block, std::free);
    std::memset(block, UNWRITTEN, bytes);
    tensor->data = block + MARGIN;
}

ggml_tensor *Tensors::values(ggml_type type, Extents extents) {
    ggml_tensor *tensor = shape_only(type, extents);
    allocate(tensor);
    const ggml_from_float_t convert = ggml_get_type_traits_cpu(type)->from_float;
    const float scale = type == GGML_TYPE_I32 ? 1 : 0x1p-31f;
    const size_t bytes = tensor->nb[1];
    std::vector<float> drawn(extents[0]);
    for (int64_t n = 0; n < ggml_nrows(tensor); ++n) {
        char *row = static_cast<char *>(tensor->data) + n * bytes;
        if (!convert) {
            std::memset(row, 0, bytes);  // ggml makes such rows only with a model at hand
        } else if (n >= DISTINCT_ROWS) {
            std::memcpy(row, row - DISTINCT_ROWS * bytes, bytes);
        } else {
            for (float &value : drawn) {
                value = float(int32_t(random())) * scale;
                value = magnitudes ? std::fabs(value) : value;
            }
            convert(drawn.data(), row, extents[0]);
        }
    }
    return tensor;
}

ggml_tensor *Tensors::indices(ggml_type type, Extents extents, int64_t limit, Draw draw) {
    if (limit < (draw == Draw::ANY ? 1 : extents[0])) throw BadCase("the table has too few rows");
    ggml_tensor *tensor = shape_only(type, extents);
    allocate(tensor);
    all_indices.push_back({tensor, limit, draw});
    fill(all_indices.back());
    return tensor;
}

void Tensors::draw_indices_again() {
    for (const Indices &each : all_indices) fill(each);
}

void Tensors::fill(const Indices &indices) {
    const auto [tensor, limit, draw] = indices;
    const int64_t count = tensor->ne[0];
    std::vector<int64_t> row(draw == Draw::DISTINCT ? limit : count);
    for (int64_t first = 0; first < ggml_nelements(tensor); first += count) {
        const int64_t start = draw == Draw::CONSECUTIVE ? random() % (limit - count + 1) : 0;
        std::iota(row.begin(), row.end(), start);
        for (int64_t n = 0; n < count; ++n) {
            if (draw == Draw::ANY) row[n] = random() % limit;
            if (draw == Draw::DISTINCT) std::swap(row[n], row[n + random() % (limit - n)]);
            if (tensor->type == GGML_TYPE_I64) {
                static_cast<int64_t *>(tensor->data)[first + n] = row[n];
            } else {
                static_cast<int32_t *>(tensor->data)[first + n] = int32_t(row[n]);
            }
        }
    }
}
