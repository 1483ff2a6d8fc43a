#pragma once

#include <optional>
#include <vector>

#include "base/target.h"
#include "graph/program.h"
#include "schedule/nest.h"

namespace cinter::fusion {

/// What makes a stage a matmul on register tiles.
struct Matmul {
  std::optional<Symbol> rows;  ///< Nothing for a single row.
  Symbol columns;
  /// The right operand, in panels: packed weights, or a stage that copies one panel at a time.
  loop::Load panels;
  int64_t width;      ///< Columns in a panel.
  bool is_prepacked;  ///< No stage copies it. So it is on a GPU, which has no panels.
};

/// A stored value of a group.
struct Stage {
  te::Tensor tensor;
  std::optional<Matmul> matmul = {};
  std::optional<te::Nest::Binding> output = {};
  bool is_panel = false;
  /// All its float arithmetic is that of a matmul or a convolution, so a subnormal may count as 0.
  bool may_flush = false;
};

/// A group of ops as tensor expressions.
struct ComputeDag {
  std::vector<loop::Buffer> arguments;  ///< The inputs, then the outputs.
  std::vector<Stage> stages;            ///< Each after those that it reads.

  /// Null for an argument.
  [[nodiscard]] const Stage* stage_of(const loop::Buffer& buffer) const;
};

/// An opaque op in `group`, or a constant of several elements, is an error. A fault's site is the
/// position of its node.
[[nodiscard]] ComputeDag build_compute_dag(const Program& group, const Target& target);

}  // namespace cinter::fusion
