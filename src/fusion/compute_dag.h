#pragma once

#include <optional>
#include <vector>

#include "base/target.h"
#include "fusion/contraction.h"
#include "fusion/view.h"
#include "graph/program.h"
#include "schedule/nest.h"

/// A fusion's body as tensor expressions, which is what Ansor calls a compute DAG. Each value that
/// is materialised gets a stage, and all others are inlined into the stages that read them. Softmax
/// over the rows of `x` has four:
///
///     m[i]      = max over j of x[i, j]
///     e[i, j]   = exp(x[i, j] - m[i])
///     s[i]      = sum over j of e[i, j]
///     out[i, j] = e[i, j] * (1 / s[i])
///
/// Fusion asks what such a DAG would cost, and lowering schedules it.
namespace cinter::fusion {

/// What makes a stage a GEMM on register tiles. The last axes of its reduction may be those of
/// one instruction, as the microkernel says.
struct Matmul {
  std::optional<Symbol> rows;  ///< Nothing for a single row.
  Symbol columns;
  /// The right operand, in panels: packed weights, or a stage that packs one panel at a time.
  loop::Load panels;
  Microkernel kernel;
  bool is_prepacked;         ///< No stage packs it. So it is on a GPU, which has no panels.
  bool has_weights = false;  ///< An earlier kernel has packed it, as is done for weights.
};

struct Stage {
  te::Tensor tensor;
  std::optional<Matmul> matmul = {};
  std::optional<te::Nest::Binding> output =
      {};                 ///< Where it goes, if it is a result of the kernel.
  bool is_panel = false;  ///< It packs the right operand of a matmul.
  /// All its float arithmetic is that of a matmul or a convolution, so a subnormal may count as 0.
  bool may_flush = false;
  const Node* node = nullptr;  ///< Whose result it is, unless it only copies or packs one.
};

struct ComputeDag {
  std::vector<loop::Buffer> arguments;  ///< The inputs, then the outputs.
  std::vector<Stage> stages;            ///< Each after those that it reads.

  /// Null for an argument.
  [[nodiscard]] const Stage* stage_of(const loop::Buffer& buffer) const;
};

/// An opaque op in `group`, or a constant of several elements, is an error. A fault's site is the
/// position of its node.
[[nodiscard]] ComputeDag build_compute_dag(const Program& group, const Target& target,
                                           const Views& views = {});

}  // namespace cinter::fusion
