#pragma once

#include <optional>

#include "cinter/ops.h"
#include "graph/program.h"

namespace cinter::passes {

/// What a dot and a convolution have in common, for passes that scale their operands.
class Contraction {
 public:
  Contraction(const Program& program, const Node& node);

  /// The same op on other operands.
  Value of(Value left, Value right, DType accumulator) const;
  /// `x`, which is as the right operand with size 1 on `right_axes`, to broadcast to the result.
  Value by_column(Value x) const;

  /// The axes of each operand that the terms of one sum may differ on. With size 1 on these, the
  /// left one broadcasts to the result.
  ops::Axes left_axes;
  ops::Axes right_axes;
  Dim terms;  ///< In each sum.

 private:
  Op op_;
  int batch_rank_ = 0;
  int rank_;
};

/// Leaves `convolution` with no padding and no dilation of its input, and gives the op that does
/// those, unless it had none.
[[nodiscard]] std::optional<op::Pad> take_padding(op::Convolution& convolution);

}  // namespace cinter::passes
