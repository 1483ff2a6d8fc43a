#pragma once

#include "ops/attention.h"

/// The gradients that are more than a formula over the usual ops. In each, `gradient` is that of
/// the layer's result.
namespace cinter::ops {

/// The gradient of `conv` for its input, whose spatial sizes are `space`.
Value conv_input_gradient(Value gradient, Value weights, const Shape& space, const Windows& windows,
                          int64_t groups);

/// The gradient of `conv` for its weights. The output's spatial sizes become a kernel size, so they
/// must be static.
Value conv_weights_gradient(Value gradient, Value x, const Windows& windows, int64_t groups);

/// The gradient of a sum pool over an input whose spatial sizes are `space`.
Value window_sum_gradient(Value gradient, const Shape& space, const Windows& windows);

struct AttentionGradients {
  Value queries;
  Value keys;
  Value values;
};

/// Recomputes the attention weights. `scoring` must have no softcap.
[[nodiscard]] AttentionGradients attention_gradients(Value gradient, Value queries, Value keys,
                                                     Value values, const Scoring& scoring);

}  // namespace cinter::ops
