#pragma once

#include "ops/ops.h"

namespace cinter::ops {

/// The gradient of `average_pool` for `x`, given that of its result.
Value average_pool_gradient(Value gradient, Value x, const Pool& pool, bool count_padding);

/// The p-norm of each window.
Value lp_pool(Value x, const Pool& pool, int64_t p);
Value lp_norm(Value x, const Axes& axes, int64_t p, Reduced reduced = {});

/// Which spatial axis varies fastest in a flat index: ONNX's storage_order.
enum class CellOrder : std::uint8_t { kRowMajor, kColumnMajor };

/// Where in its own channel each window's first maximum lies, as i64. A NaN beats every number.
Value max_pool_places(Value x, const Pool& pool, CellOrder order);

/// Sums each of `gradient` into its place, in channels of `space`.
Value max_pool_gradient(Value gradient, Value places, const Shape& space, const Windows& windows);

/// Where in all of `x` each of those places lies.
Value max_pool_indices(Value x, const Pool& pool, CellOrder order);

/// Zeros of `shape`, with each element of `x` at the row-major position that `indices` gives it.
Value max_unpool(Value x, Value indices, const Shape& shape);

/// `x / (bias + alpha * mean)^beta`, with the mean of squares over `size` neighbouring channels.
Value local_response_norm(Value x, int64_t size, double alpha, double beta, double bias);

}  // namespace cinter::ops
