#include "lower/cpu/tiling.h"

#include <algorithm>
#include <ranges>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "lower/cpu/matmul_tiling.h"
#include "lower/cpu/prefetching.h"
#include "lower/tile_grid.h"

namespace cinter::lower {
namespace {

using namespace fusion;

/// For a group without matmuls.
class Tiler : TileGrid {
 public:
  Tiler(te::Schedule& schedule, const ComputeDag& dag, const std::vector<SharedAxis>& shared,
        const Target& target, const Choices& choices)
      : TileGrid(schedule, dag, shared, target), tile_size_(tile_size(choices)) {}

  void run() {
    size_tiles_by_access_pattern();
    attach_all(cut({}));
    for (const Stage& stage : dag_.stages) {
      if (is_used(stage)) schedule_stage(loops_of(stage), tile_of(stage), target_);
    }
    if (!shared_.empty()) prefetch_large_operands(schedule_, dag_, shared_, sizes_.back(), target_);
  }

 private:
  /// Tiles are long along the grain of the heaviest stage, or of the operand that it transposes.
  void size_tiles_by_access_pattern() {
    // A transpose of 2048x2048 took 26% longer with 16, and at most 5% less with more.
    constexpr int64_t kTransposedRows = 64;
    const auto weight = [&](const Stage& stage) {
      return is_used(stage) ? estimate(evaluations(stage)) : -1;
    };
    const Stage& heaviest = *std::ranges::max_element(dag_.stages, {}, weight);
    const AccessPattern pattern = access_pattern_of(loops_of(heaviest), {}, target_);

    int64_t room =
        std::max<int64_t>(tile_size_ * points() / std::max(weight(heaviest), points()), 1);
    // A row of unknown length may be very long, and must then have a tile to itself.
    Dim all_points = 1;
    for (const SharedAxis& axis : shared_) all_points *= axis.extent;
    if (!divide_exactly(evaluations(heaviest), all_points).value_or(0).is_constant()) room = 1;
    int64_t spanned = 1;
    if (pattern.across >= 0) {
      spanned = spend(heaviest, pattern.runs[pattern.lanes], cost::kTileColumns);
      spanned *= spend(heaviest, pattern.runs[pattern.across], kTransposedRows);
    } else if (pattern.lanes >= 0 && streams_several_results(pattern.runs[pattern.lanes])) {
      // A tile of one iteration fuses the stages' loops, so that reads and writes overlap. A step
      // like Adam's over 4M weights took up to 10% less time than with a loop for each stage.
      room = 4 * target_.lanes(DType::kF32);
      spanned = spend(heaviest, pattern.runs[pattern.lanes], room);
    } else if (pattern.lanes >= 0) {
      spanned = spend(heaviest, pattern.runs[pattern.lanes],
                      std::max(room, cost::tile_columns(points(), target_)));
    }
    if (pattern.interleaved >= 0) {
      const cost::Run& run = pattern.runs[pattern.interleaved];
      spanned *= spend(heaviest, run, cost::extent_of(run, {}).value());
    }
    if (pattern.sliding >= 0)
      spanned *= spend(heaviest, pattern.runs[pattern.sliding], cost::windows_at_once(target_));
    for (const Stage& stage : dag_.stages) {
      if (spanned > 1 && stage.output && &stage != &heaviest) spanned *= spend_on_lines(stage);
    }
    spend(heaviest, heaviest.tensor->axes, room / spanned);
  }

  /// Whether the group reduces nothing, and waits on memory for several results with long `rows`.
  /// Rows of 100 took 40% longer in tiles of one iteration, and rows of 1,000 took 10% less.
  [[nodiscard]] bool streams_several_results(const cost::Run& rows) const {
    const auto reduces = [](const Stage& stage) { return stage.tensor->reduction.has_value(); };
    const auto is_result = [](const Stage& stage) { return stage.output.has_value(); };
    return estimate(rows.back().extent()) >= cost::kTileElements &&
           std::ranges::none_of(dag_.stages, reduces) &&
           std::ranges::count_if(dag_.stages, is_result) > 1 &&
           loop::overflows(dag_.arguments, target_.l3_bytes);
  }

  /// A result that lies across the grain still gets whole lines of the cache from each tile.
  int64_t spend_on_lines(const Stage& stage) {
    const int64_t wanted = 2 * kAlignment / size_of(stage.tensor->type.dtype);
    int64_t spanned = 1;
    for (const Symbol& axis : std::views::reverse(stage.tensor->axes)) {
      if (spanned < wanted && stride_in(stage.output->position, axis) == Dim(spanned))
        spanned *= spend(stage, {axis}, wanted);
    }
    return spanned;
  }

  int64_t tile_size_;
};

}  // namespace

void schedule_tiles(te::Schedule& schedule, const ComputeDag& dag,
                    const std::vector<SharedAxis>& shared, const Target& target,
                    const Choices& choices) {
  std::vector<const Stage*> matmuls;
  for (const Stage& stage : dag.stages) {
    if (!computes(schedule, stage)) continue;
    nest_of(schedule[stage.tensor]).flushes_subnormals = stage.may_flush;
    if (stage.matmul) matmuls.push_back(&stage);
  }
  if (matmuls.empty()) {
    Tiler(schedule, dag, shared, target, choices).run();
  } else {
    schedule_around_matmuls(matmuls, schedule, dag, shared, target, choices);
  }
}

}  // namespace cinter::lower
