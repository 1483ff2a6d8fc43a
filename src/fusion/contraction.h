#pragma once

#include <cstdint>

#include "base/target.h"
#include "graph/program.h"

namespace cinter::fusion {

/// The columns of a matmul's register tile, and so of a panel of packed weights.
[[nodiscard]] inline int64_t panel_width(const Target& target, DType accumulator) {
  return int64_t{target.lanes(accumulator)} * (target.vector_registers / 8);
}

/// The groups of a dot or convolution. A dot has one.
[[nodiscard]] inline int64_t groups_of(const Node& contraction) {
  const auto* convolution = contraction.as<op::Convolution>();
  return convolution ? convolution->groups : 1;
}

/// What makes each term of a dot or convolution.
[[nodiscard]] inline ScalarOp multiply_of(const Node& contraction) {
  const auto* dot = contraction.as<op::Dot>();
  return dot ? dot->multiply : contraction.as<op::Convolution>()->multiply;
}

/// Whether a dot or convolution has enough columns in a group to run on register tiles. Any other,
/// such as a depthwise convolution, is an ordinary reduction.
[[nodiscard]] inline bool is_gemm(const Program& program, const Node& contraction) {
  const Dim& columns = program.type(contraction.results[0]).shape.back();
  const int64_t groups = groups_of(contraction);
  return !columns.is_constant() || columns.value() >= (groups == 1 ? 2 : 4 * groups);
}

/// The transpose that brings the input of `node`, if that is a convolution which is better computed
/// in the layout before it: one with no panels, of an image whose rows are long.
[[nodiscard]] const Node* transpose_to_ignore(const Program& program, const Node& node);

}  // namespace cinter::fusion
