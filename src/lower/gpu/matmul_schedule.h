#pragma once

#include <algorithm>

#include "fusion/compute_dag.h"
#include "lower/gpu/threads.h"

namespace cinter::lower {

/// Every choice in the schedule of a dot or convolution on a GPU. Each is a power of two.
struct BlockShape {
  int64_t rows = 64;
  int64_t columns = 64;
  int64_t depth = 16;       ///< The terms that are staged in shared memory at once.
  bool spans_rows = false;  ///< A block computes whole rows, `columns` at a time.
  const MmaInstruction* tensor_core = nullptr;  ///< Or else each thread takes FMAs.

  /// That of the results, which an epilogue should follow.
  [[nodiscard]] ThreadLayout layout() const { return {std::min<int64_t>(columns / 4, 16), 4}; }
};

/// `row_bytes` is what a row takes where a block holds whole rows, as in attention, and else 0.
[[nodiscard]] BlockShape choose_block(const fusion::Stage& stage, int64_t row_bytes,
                                      const Gpu& gpu);

/// Has `stage`, a matmul with rows, read its elements from a new tensor, which it gives. That is
/// computed in whole blocks, each thread holding a small tile of one in its registers. The operands
/// pass through shared memory, where zeros pad their edges, so the innermost loop tests nothing. A
/// convolution's windows and padding are only a part of how they are fetched.
te::Tensor schedule_block_matmul(te::Schedule& schedule, const fusion::Stage& stage,
                                 const BlockShape& block, const Target& target);

}  // namespace cinter::lower
