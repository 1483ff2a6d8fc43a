#pragma once

#include <optional>

#include "base/target.h"
#include "graph/program.h"

namespace cinter::fusion {

/// A matmul whose operands have a scale for each block of terms, as a batch of integer matmuls that
/// is then summed:
///
///     sums   = dot(activations, codes)     i8[blocks, rows, k] by u8[blocks, k, columns]
///     terms  = f(sums, ...)                any elementwise ops, which bring in the scales
///     result = sum of terms over the blocks
struct BlockMatmul {
  const Node* sums;
  ValueId terms;
  int64_t blocks;
  Dim rows;
  int64_t block_size;
  int64_t columns;
};

/// The columns of a panel. Two vectors leave registers for a tile of both integers and floats.
[[nodiscard]] inline int64_t block_panel_width(const Target& target) {
  return int64_t{2} * target.lanes(DType::kI32);
}

/// The terms that lie side by side in each column of a panel.
inline constexpr int64_t kBlockKPack = 4;
/// The terms of a block that a kernel unrolls.
inline constexpr int64_t kBlockRun = 32;

/// What a fusion's body is, if that is such a matmul of whole panels, and the target is a CPU.
[[nodiscard]] std::optional<BlockMatmul> as_block_matmul(const Program& group,
                                                         const Target& target);

}  // namespace cinter::fusion
