// ggml's node for a case, on tensors that lie as they do in ggml's own tests.
#pragma once

#include <functional>

#include "tensors.h"

// Each call gives one more node on the same inputs, but with indices of its own.
using NodeMaker = std::function<ggml_tensor *()>;

// Makes the case's inputs. They are the same for both sides, except that channels-last depthwise
// weights lie as each side's kernel takes them, and that with `widened` ggml's SET_ROWS gets its
// updates as float32.
NodeMaker prepare(Tensors &tensors, const Case &given, bool for_opsmith);
