#pragma once

#include <cstdint>
#include <vector>

#include "base/target.h"
#include "fusion/shared_axes.h"

/// Chooses the blocking of a CPU kernel's GEMMs, in the manner of BLIS. From the inside out:
///
///     register tile   `rows` by `columns`, summed over a K block, with no store until its end
///     M block         `block_rows`, all of whose tiles use one panel of weights while it is cached
///     N block         the panels that one task takes
///
/// For f32 with AVX2, a tile is 6 by 16. `plan_matmuls` makes every choice, and the schedule only
/// carries them out.
namespace cinter::cost {

/// So many rows make the packing of a panel cheap beside its use. A block has at most twice as
/// many.
inline constexpr int64_t kTallBlock = 512;

/// For one GEMM. No choice changes a result but `k_block`.
struct MatmulConfig {
  int64_t rows = 1;     ///< Of the register tile: BLIS's MR.
  int64_t columns = 1;  ///< Of a panel: NR. The microkernel fixes it.
  int64_t panels = 1;   ///< That the register tile spans, each a stream of reads.
  /// Where the kernel packs its own panels: those that it packs at once.
  int64_t panels_in_n_block = 1;
  int64_t block_rows = 1;  ///< MC: the rows that one panel serves, before the next is begun.
  int64_t k_block = 512;   ///< KC: the most iterations in one partial sum.
  int64_t unroll = 1;      ///< Of the loop over K.
  bool prefetch = false;   ///< Fetch the next panel of weights, bit by bit, while this one is used.
  bool prefetch_rows = false;  ///< Fetch the next tile's rows likewise.
  /// Tasks go through all the matrices of a batch for one M block, and then take the next block.
  bool rows_first = false;
  /// A panel outgrows the cache, so each K block of it serves the whole M block before the next.
  bool k_blocks_outermost = false;
};

/// For all the GEMMs of one kernel, which run in the same tasks.
struct MatmulPlan {
  int rows = -1;  ///< The shared axis that their rows are, if there is one.
  /// The shared axis that their columns are. The other stages are then an epilogue, which follows
  /// each register tile. Without one, a task takes whole rows through all stages, as in attention.
  int columns = -1;
  int64_t task_rows = 1;
  /// Of a task with no epilogue. One that must take all the rows, for a norm over them or a
  /// depthwise convolution, takes only a panel if the columns are shared.
  int64_t task_columns = kMaxDim + 1;
  int64_t pass_rows = 0;  ///< Unless it is 0, so many of those go through the stages at a time.
  bool writes_transposed = false;     ///< An output is contiguous along the rows.
  int64_t longest_row = 1;            ///< Of any of their results, about.
  std::vector<MatmulConfig> configs;  ///< One for each GEMM.
};

/// `choices` are those of a tuning file, and override the heuristics.
[[nodiscard]] MatmulPlan plan_matmuls(const std::vector<const fusion::Stage*>& matmuls,
                                      const fusion::ComputeDag& dag,
                                      const std::vector<fusion::SharedAxis>& shared,
                                      const Target& target, const Choices& choices);

}  // namespace cinter::cost
