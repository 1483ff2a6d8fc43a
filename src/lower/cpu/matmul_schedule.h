#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/target.h"
#include "fusion/compute_dag.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// Every choice in the schedule of a dot or convolution. None of them changes a result but `depth`.
struct MatmulConfig {
  int64_t rows = 1;     ///< Of the register tile.
  int64_t columns = 1;  ///< Of a panel. Packed weights fix it.
  int64_t panels = 1;   ///< That the register tile spans, each a stream of reads.
  int64_t panels_in_n_block =
      1;                   ///< The copied panels that one tile of rows serves, while it is cached.
  int64_t block_rows = 1;  ///< The rows that one panel serves, before the next panel is begun.
  int64_t k_block = 512;   ///< The most terms in one partial sum.
  int64_t unroll = 1;      ///< The terms that one turn of the innermost loop adds.
  bool prefetch = false;   ///< Fetch the next panel of weights, bit by bit, while this one is used.
  bool prefetch_rows = false;  ///< Fetch the next tile's rows likewise.
  /// Tasks go through all the matrices of a batch for one block of rows, and then the next block.
  bool rows_first = false;
  /// A panel outgrows the cache, so each slab of `depth` terms serves the whole block in its turn.
  bool k_blocks_outermost = false;
};

/// `row_bytes` is what a row takes in scratch where the matmul shares only its rows with other
/// stages, and else 0. `batches` counts the matrices.
[[nodiscard]] MatmulConfig configure_matmul(const fusion::Stage& stage, const Target& target,
                                            const Choices& choices, int64_t row_bytes,
                                            int64_t batches);

/// Where matmuls share only their rows, a block is as tall as its results stay cached, and has
/// each panel copied anew. A taller task copies the right operands whole, and then takes its rows
/// through all the stages in short passes.
struct TallTask {
  int64_t rows;
  int64_t pass_rows;
};

/// Nothing unless the copies are small, and such a task is taller than the block of the `first`.
[[nodiscard]] std::optional<TallTask> choose_tall_task(
    const std::vector<const fusion::Stage*>& matmuls, const MatmulConfig& first,
    const Target& target, int64_t batches);

struct MatmulLoops {
  Symbol panels;
  std::optional<Symbol> tiles;  ///< Of rows, if there are any.
};

MatmulLoops schedule_matmul(te::Stage& loops, const fusion::Matmul& matmul,
                            const MatmulConfig& config, const Target& target);

}  // namespace cinter::lower
