#pragma once

#include <cstdint>

#include "base/target.h"
#include "graph/program.h"

/// How a contraction, which is a dot or a convolution, maps to a CPU.
namespace cinter::fusion {

/// The groups of a convolution. A dot has one.
[[nodiscard]] int64_t groups_of(const Node& contraction);

/// Whether a contraction has enough columns in each group to run as a GEMM, on register tiles. Any
/// other, such as a depthwise convolution, is an ordinary reduction.
[[nodiscard]] bool is_gemm(const Program& program, const Node& contraction);

/// The innermost loops of a GEMM, which fix the layout of its right operand. The pass that packs
/// that operand and the schedule that reads it both get this from `choose_microkernel`.
struct Microkernel {
  const MmaInstruction* instruction = nullptr;  ///< Null where the target has none for the dtypes.
  int64_t width = 1;  ///< The columns of a register tile, and so of a panel: BLIS's NR.

  /// The terms of a sum that lie side by side in each operand.
  [[nodiscard]] int64_t k_pack() const { return instruction ? instruction->k_pack : 1; }
  /// The terms that one iteration of the loop over K adds.
  [[nodiscard]] int64_t k_step() const { return instruction ? instruction->k : 1; }
  /// How many of the last axes of the sum run through those: none, the terms, or packs and terms.
  [[nodiscard]] int instruction_axes() const {
    return (k_pack() > 1 ? 1 : 0) + (loads_tiles() ? 1 : 0);
  }
  /// Whether the instruction takes several rows, and so runs the whole loop over K.
  [[nodiscard]] bool takes_rows() const { return instruction && instruction->m > 1; }
  [[nodiscard]] bool loads_tiles() const { return instruction && instruction->loads_tiles(); }
  /// Takes [batch, k, groups, n] to [batch, groups, panels, k, width]. With a K pack, `k` counts
  /// packs, and one more axis runs through each.
  [[nodiscard]] op::Layout layout() const;
};

[[nodiscard]] Microkernel choose_microkernel(const Program& program, const Node& gemm,
                                             const Target& target);

/// The transpose that brings the input of `node`, if that is a convolution which is better computed
/// channels first: one that is no GEMM, of an image whose rows are long.
[[nodiscard]] const Node* transpose_to_ignore(const Program& program, const Node& node);

}  // namespace cinter::fusion
