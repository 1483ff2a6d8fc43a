#pragma once

#include <optional>
#include <span>

#include "base/dim.h"
#include "base/scalar_op.h"
#include "cinter/builder.h"
#include "graph/program.h"

namespace cinter::importing {

/// One element of a tensor whose value is known at import time, maybe symbolically: `count * unit`.
///
/// For an integer or a bool, the unit is 1. For a constant float, the count is 1. Exporters also
/// pass sizes through floats, to halve or double them. The unit is then one over a power of two,
/// which keeps the arithmetic exact: n * 0.5 is {n, 0.5}.
struct Element {
  Dim count;
  double unit = 1;
};

/// Nothing for an integer that i64 can't hold.
[[nodiscard]] std::optional<Element> element_of(const Scalar& value);
/// `x` must be a constant.
[[nodiscard]] Scalar scalar_of(const Element& x, DType dtype);

// These two give what a kernel would, or nothing. Where that holds only for sizes below a limit,
// they add a guard to `builder`.

/// `dtype` is that of the operands.
[[nodiscard]] std::optional<Element> compute(Builder& builder, ScalarOp op, DType dtype,
                                             std::span<const Element> operands);
[[nodiscard]] std::optional<Element> convert(Builder& builder, const Element& x, DType from,
                                             DType to);

}  // namespace cinter::importing
