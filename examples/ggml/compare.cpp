// Each difference that is allowed is first wiped out, by copying ggml's bytes over Opsmith's.
#include "compare.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <sstream>
#include <vector>

#include "tensors.h"

namespace {

constexpr float SUM_TOLERANCE = 1e-6f;
constexpr int BLOCK = 32;  // values, in every format that Opsmith writes

char *row_of(const ggml_tensor *tensor, int64_t i1, int64_t i2, int64_t i3) {
    const size_t *nb = tensor->nb;
    return static_cast<char *>(tensor->data) + i1 * nb[1] + i2 * nb[2] + i3 * nb[3];
}

// For a dense float32 output, in any order of its dims. Says whether it wiped any out.
template <typename IsAllowed>
bool allow_floats(const ggml_tensor *theirs, ggml_tensor *ours, IsAllowed is_allowed) {
    const float *wanted = static_cast<const float *>(theirs->data);
    float *got = static_cast<float *>(ours->data);
    bool found = false;
    for (int64_t n = 0, count = ggml_nelements(theirs); n < count; ++n) {
        if (is_allowed(n, wanted[n], got[n])) {
            got[n] = wanted[n];
            found = true;
        }
    }
    return found;
}

// The scales are the same, and codes that differ are neighbours, with the value halfway between.
bool is_rounding(ggml_type type, const char *theirs, const char *ours, const float *values) {
    ggml_fp16_t header[2];  // the scale, and in two formats the least value
    const size_t header_bytes = type == GGML_TYPE_Q4_1 || type == GGML_TYPE_Q5_1 ? 4 : 2;
    if (std::memcmp(theirs, ours, header_bytes)) return false;
    std::memcpy(header, theirs, header_bytes);
    const float step = std::fabs(ggml_fp16_to_fp32(header[0]));
    float wanted[BLOCK], got[BLOCK], largest = 0;
    ggml_get_type_traits(type)->to_float(theirs, wanted, BLOCK);
    ggml_get_type_traits(type)->to_float(ours, got, BLOCK);
    for (int n = 0; n < BLOCK; ++n) largest = std::max(largest, std::fabs(values[n]));
    // Codes are chosen before the header is rounded to halves, which moves the halfway point.
    const float slack = largest * header_bytes * 0x1p-11f;
    for (int n = 0; n < BLOCK; ++n) {
        const bool is_halfway = std::fabs(values[n] - (wanted[n] + got[n]) / 2) <= slack;
        const bool is_neighbour = std::fabs(wanted[n] - got[n]) < 1.5f * step;
        if (wanted[n] != got[n] && !(is_halfway && is_neighbour)) return false;
    }
    return true;
}

bool allow_codes_of_row(ggml_type type, const char *theirs, char *ours,
                        const std::vector<float> &values) {
    const size_t bytes = ggml_type_size(type);
    bool found = false;
    for (size_t n = 0; n < values.size(); n += BLOCK, theirs += bytes, ours += bytes) {
        if (std::memcmp(theirs, ours, bytes) && is_rounding(type, theirs, ours, &values[n])) {
            std::memcpy(ours, theirs, bytes);
            found = true;
        }
    }
    return found;
}

// Only in the rows that SET_ROWS writes.
bool allow_codes(const ggml_tensor *theirs, ggml_tensor *ours) {
    const ggml_tensor *updates = theirs->src[0], *indices = theirs->src[1];
    const int64_t *ne = updates->ne;
    std::vector<float> values(ne[0]);
    bool found = false;
    for (int64_t n = 0; n < ggml_nrows(updates); ++n) {
        const int64_t i1 = n % ne[1], i2 = n / ne[1] % ne[2], i3 = n / ne[1] / ne[2];
        const char *list = row_of(indices, i2 % indices->ne[1], i3 % indices->ne[2], 0);
        const int64_t row = indices->type == GGML_TYPE_I64
            ? reinterpret_cast<const int64_t *>(list)[i1]
            : reinterpret_cast<const int32_t *>(list)[i1];
        const char *update = row_of(updates, i1, i2, i3);
        if (updates->type == GGML_TYPE_F32) {
            std::memcpy(values.data(), update, ne[0] * sizeof(float));
        } else {
            ggml_get_type_traits(updates->type)->to_float(update, values.data(), ne[0]);
        }
        found |= allow_codes_of_row(ours->type, row_of(theirs, row, i2, i3),
                                    row_of(ours, row, i2, i3), values);
    }
    return found;
}

void require_same_bytes(const ggml_tensor *theirs, const ggml_tensor *ours) {
    const int64_t margin = Tensors::MARGIN, bytes = ggml_nbytes(theirs);
    const char *wanted = static_cast<const char *>(theirs->data);
    const char *got = static_cast<const char *>(ours->data);
    if (!std::memcmp(wanted - margin, got - margin, bytes + 2 * margin)) return;
    const char *end = wanted + bytes + margin;
    const int64_t at = std::mismatch(wanted - margin, end, got - margin).first - wanted;
    std::ostringstream text;
    text.precision(9);
    if (at < 0 || at >= bytes) {
        text << "it wrote byte " << at << " of an output of " << bytes;
    } else if (theirs->type == GGML_TYPE_F32) {
        const int64_t n = at / sizeof(float);
        text << "element " << n << " is " << reinterpret_cast<const float *>(got)[n] << ", not "
             << reinterpret_cast<const float *>(wanted)[n];
    } else {
        text << "byte " << at << " is " << +uint8_t(got[at]) << ", not " << +uint8_t(wanted[at]);
    }
    throw Difference(text.str());
}

}  // namespace

bool is_sum(const ggml_tensor *node) {
    switch (node->op) {
    case GGML_OP_GET_ROWS_BACK:
    case GGML_OP_SUM_ROWS:
    case GGML_OP_MEAN:
    case GGML_OP_CONV_2D_DW:
    case GGML_OP_CONV_TRANSPOSE_1D: return true;
    case GGML_OP_POOL_2D: return node->op_params[0] == GGML_OP_POOL_AVG;
    default: return false;
    }
}

Agreement compare(const ggml_tensor *theirs, ggml_tensor *ours, const ggml_tensor *magnitudes) {
    Agreement agreement = Agreement::FULL;
    if (magnitudes) {
        const float *scale = static_cast<const float *>(magnitudes->data);
        allow_floats(theirs, ours, [&](int64_t n, float wanted, float got) {
            return std::fabs(got - wanted) <= SUM_TOLERANCE * scale[n];
        });
    } else if (theirs->op == GGML_OP_POOL_2D) {
        const auto is_empty = [](int64_t, float wanted, float got) {
            return wanted == -FLT_MAX && got == -INFINITY;
        };
        if (allow_floats(theirs, ours, is_empty)) agreement = Agreement::BUT_FOR_EMPTY_WINDOWS;
    } else if (ggml_is_quantized(theirs->type) && allow_codes(theirs, ours)) {
        agreement = Agreement::BUT_FOR_ROUNDED_CODES;
    }
    require_same_bytes(theirs, ours);
    return agreement;
}
