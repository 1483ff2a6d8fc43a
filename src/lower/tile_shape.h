#pragma once

#include <cstdint>

#include "base/target.h"
#include "graph/program.h"

namespace cinter::lower {

/// Evaluations in a tile. Its steps should find each other's results in the first-level cache, and
/// follow each other so closely that one's arithmetic hides another's waiting for memory.
[[nodiscard]] inline int64_t tile_size(const Choices& choices) {
  constexpr int64_t kUsual = 512;
  return choices.tile_size > 0 ? choices.tile_size : kUsual;
}

/// The columns of a product's register tile, and so of a panel of packed weights.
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
[[nodiscard]] inline bool has_panels(const Program& program, const Node& contraction) {
  const Dim& columns = program.type(contraction.results[0]).shape.back();
  const int64_t groups = groups_of(contraction);
  return !columns.is_constant() || columns.value() >= (groups == 1 ? 2 : 4 * groups);
}

}  // namespace cinter::lower
