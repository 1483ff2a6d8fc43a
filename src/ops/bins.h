#pragma once

#include "ops/ops.h"

/// Adaptive pooling. Each spatial axis is cut into a given number of bins, where bin `i` of `n`
/// reaches from `floor(i * length / n)` up to `ceil((i + 1) * length / n)`.
namespace cinter::ops {

Value bin_means(Value x, const Shape& counts);
Value bin_maxima(Value x, const Shape& counts);

}  // namespace cinter::ops
