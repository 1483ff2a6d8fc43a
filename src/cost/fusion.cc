#include "cost/fusion.h"

#include <algorithm>
#include <set>

#include "base/dim_bounds.h"
#include "fusion/shared_axes.h"

namespace cinter::cost {
namespace {

using namespace fusion;

/// Evaluations that take less time than waking the threads for another kernel does.
constexpr int64_t kSmall = 16 << 10;

bool at_most(const Dim& dim, int64_t limit) { return dim.is_constant() && dim.value() <= limit; }

/// Whether a matmul reads one matrix of packed weights, of more than one panel and some size.
/// Threads should then divide its columns, and not each read it all.
bool has_large_weights(const Stage& stage) {
  const Matmul& matmul = stage.matmul.value();
  const bool is_batched = stage.tensor->axes.size() > (matmul.rows ? 2 : 1);
  return matmul.is_prepacked && !is_batched &&
         !at_most(matmul.columns.extent(), matmul.kernel.width) &&
         !at_most(depth_of(stage) * matmul.columns.extent(), kSmall / 4);
}

/// Whether a matmul copies more than the cache holds, and no other reduction is kept from memory
/// in return, as attention's scores are.
bool copies_much_for_little(const ComputeDag& dag, const Stage& stage, const Target& target) {
  const Matmul& matmul = stage.matmul.value();
  const Dim bytes = depth_of(stage) * matmul.columns.extent() * size_of(stage.tensor->type.dtype);
  const auto reduces = [](const Stage& other) { return other.tensor->reduction.has_value(); };
  return !matmul.is_prepacked && estimate(bytes) > target.l2_bytes &&
         std::ranges::count_if(dag.stages, reduces) == 1;
}

/// Whether a stage broadcasts another that no reduction leads to, as scores do a mask. Fusing the
/// two saves only the small one's memory, and keeps the large one from being tiled along the new
/// axes.
bool broadcasts_a_plain_stage(const ComputeDag& dag) {
  std::set<const Stage*> reduced;
  for (const Stage& stage : dag.stages) {
    if (stage.tensor->reduction) reduced.insert(&stage);
    for (const auto& [buffer, indices] : loop::loads_in(stage.tensor->body)) {
      const Stage* source = dag.stage_of(buffer);
      if (reduced.contains(source)) reduced.insert(&stage);
      if (!source || reduced.contains(source) || stage.matmul || is_tiny(*source)) continue;
      const Dim position = flatten(indices, buffer->type.shape);
      const auto moves = [&](const Symbol& axis) { return depends_on(position, axis); };
      if (!std::ranges::all_of(stage.tensor->axes, moves)) return true;
    }
  }
  return false;
}

/// Whether each stage but the first reads the one before, the second at several places, and the
/// tiles are many and each hold a short line of vectors, as of one row of an image.
bool is_a_short_stencil(const ComputeDag& dag, const std::vector<SharedAxis>& shared, int64_t slice,
                        int64_t tiles) {
  constexpr int64_t kShort = 512;
  const std::vector<Stage>& stages = dag.stages;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const te::Tensor& tensor = stages[i].tensor;
    if (tensor->reduction || tensor->axes.empty() ||
        !is_shared(shared, stages[i], tensor->axes.back()))
      return false;
    if (i > 0 && std::ranges::count(loop::loads_in(tensor->body), stages[i - 1].tensor,
                                    &loop::Load::buffer) < (i == 1 ? 2 : 1))
      return false;
  }
  return slice <= std::min(kShort, tiles / 16);
}

std::optional<std::string> why_not_tile(const ComputeDag& dag,
                                        const std::vector<SharedAxis>& shared,
                                        const Target& target) {
  Dim total;
  int64_t longest_row = 1;
  int64_t largest_slice = 1;
  int64_t tiles = 1;
  for (const SharedAxis& axis : shared) tiles *= std::max<int64_t>(estimate(axis.extent), 1);

  const SharedAxis* rows = nullptr;
  for (const Stage& stage : dag.stages) {
    if (stage.is_panel || (!stage.output && is_tiny(stage))) continue;
    total += evaluations(stage);
    int64_t slice = 1;
    for (const Symbol& axis : stage.tensor->axes) {
      if (!is_shared(shared, stage, axis)) slice *= estimate(axis.extent());
    }
    largest_slice = std::max(largest_slice, slice);
    longest_row = std::max(longest_row, estimate(depth_of(stage)));
    if (!stage.matmul) continue;

    const Matmul& matmul = *stage.matmul;
    longest_row = std::max(longest_row, estimate(matmul.columns.extent()));
    if (!is_shared(shared, stage, matmul.columns) && has_large_weights(stage)) {
      return "each tile would read all of a matmul's weights";
    }
    if (!matmul.rows) continue;
    if (!is_shared(shared, stage, matmul.columns) && copies_much_for_little(dag, stage, target))
      return "each tile would copy all of a matmul's right operand";
    const auto own = std::ranges::find_if(shared, [&](const SharedAxis& axis) {
      return axis.in.contains(&stage) && axis.in.at(&stage) == matmul.rows;
    });
    if (own == shared.end() || (rows && rows != &*own))
      return "the ops don't share a matmul's rows";
    rows = &*own;
  }

  if (!target.gpu && is_a_short_stencil(dag, shared, largest_slice, tiles)) return std::nullopt;
  if (broadcasts_a_plain_stage(dag)) return "a value is broadcast along axes that tiles should cut";
  if (largest_slice == 1 || at_most(total, kSmall)) return std::nullopt;
  if (largest_slice > longest_row) return "a tile would hold more than one row of a value";
  // A matmul's tile is several rows tall.
  constexpr int64_t kFewTiles = 2;
  if (tiles < (rows ? 12 : 1) * kFewTiles && !at_most(total, 16 * kSmall)) {
    return "there would be too few tiles to share among threads";
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> why_too_large(const Program& group) {
  // The time to compile a kernel grows faster than its size.
  constexpr std::size_t kMaxOps = 192;
  if (group.nodes.size() <= kMaxOps) return std::nullopt;
  return fmt::format("it has {} ops, and the limit is {}", group.nodes.size(), kMaxOps);
}

std::optional<std::string> why_not_fuse(const Program& group, const Target& target) {
  constexpr std::size_t kMaxStages = 24;
  if (auto reason = why_too_large(group)) return reason;
  const ComputeDag dag = build_compute_dag(group, target);
  if (dag.stages.size() > kMaxStages) return "the kernel would be too large";
  return why_not_tile(dag, find_shared_axes(dag), target);
}

}  // namespace cinter::cost
