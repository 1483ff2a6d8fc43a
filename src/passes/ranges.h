#pragma once

#include "base/dim_bounds.h"
#include "cinter/builder.h"

/// Interval analysis of integer tensors: `cast(u8) - 3` lies in [-3, 252].
namespace cinter::passes {

/// Whether an i32 holds every value of `dtype`.
[[nodiscard]] bool is_short(DType dtype);

/// Bounds on the elements of `x`, which has a short dtype.
[[nodiscard]] Range bounds(Value x);

/// Whether `dtype`, which is short, holds each of them.
[[nodiscard]] bool fits(const Range& range, DType dtype);

[[nodiscard]] Range hull(const Range& a, const Range& b);

}  // namespace cinter::passes
