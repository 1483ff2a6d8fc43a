#pragma once

#include "ops/attention.h"

/// The gradients that are more than a formula over the usual ops. In each, `gradient` is that of
/// the layer's result.
namespace cinter::ops {

/// Of `conv`, for an input whose axes of space are `space`.
Value conv_input_gradient(Value gradient, Value weights, const Shape& space, const Windows& windows,
                          int64_t groups);

/// Of `conv`. The places of its result become a window, so they may not be symbolic.
Value conv_weights_gradient(Value gradient, Value x, const Windows& windows, int64_t groups);

/// Of the sum over each window of an image whose axes of space are `space`.
Value window_sum_gradient(Value gradient, const Shape& space, const Windows& windows);

struct AttentionGradients {
  Value queries;
  Value keys;
  Value values;
};

/// It computes the weights again. `scoring` may have no softcap.
[[nodiscard]] AttentionGradients attention_gradients(Value gradient, Value queries, Value keys,
                                                     Value values, const Scoring& scoring);

}  // namespace cinter::ops
