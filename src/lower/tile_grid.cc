#include "lower/tile_grid.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "base/dim_bounds.h"

namespace cinter::lower {

using namespace fusion;

bool computes(const te::Schedule& schedule, const Stage& stage) {
  return std::ranges::any_of(schedule.stages(), [&](const te::Stage& loops) {
    return nest_of(loops).tensor == stage.tensor;
  });
}

TileGrid::TileGrid(te::Schedule& schedule, const ComputeDag& dag,
                   const std::vector<SharedAxis>& shared, const Target& target)
    : schedule_(schedule), dag_(dag), shared_(shared), target_(target), sizes_(shared.size(), 1) {
  std::vector<te::Member> outputs;
  for (const Stage& stage : dag.stages) {
    if (!stage.output) continue;
    nest_of(loops_of(stage)).binding = stage.output;
    te::Member& member = outputs.emplace_back(te::Member{stage.tensor, {}});
    for (const SharedAxis& axis : shared) member.axes.push_back(axis.in.at(&stage));
  }
  Shape extents;
  for (const SharedAxis& axis : shared) extents.push_back(axis.extent);
  if (!shared.empty())
    tiles_ = &add_stage(schedule, te::together(axes_over(extents, "t"), outputs));
}

Tile TileGrid::tile_of(const Stage& stage, Tile tile) const {
  for (const Symbol& axis : stage.tensor->axes) {
    const int i = shared_as(stage, axis);
    if (i >= 0 && !provably_le(axis.extent(), sizes_[i])) tile.emplace(axis, sizes_[i]);
  }
  return tile;
}

int64_t TileGrid::points() const {
  int64_t count = 1;
  for (const SharedAxis& axis : shared_) count *= std::max<int64_t>(estimate(axis.extent), 1);
  return count;
}

int64_t TileGrid::spend(const Stage& stage, const std::vector<Symbol>& axes, int64_t budget) {
  int64_t spanned = 1;
  for (const Symbol& axis : std::views::reverse(axes)) {
    const int i = shared_as(stage, axis);
    if (i < 0 || !sized_.insert(i).second) continue;
    budget = std::max<int64_t>(budget, 1);
    sizes_[i] = std::bit_floor<std::uint64_t>(budget);
    if (provably_le(axis.extent(), 2 * budget - 1))
      sizes_[i] = std::clamp<int64_t>(range_of(axis.extent()).hi, 1, 2 * budget - 1);
    const int64_t taken = std::clamp<int64_t>(estimate(axis.extent()), 1, sizes_[i]);
    budget /= taken;
    spanned *= taken;
  }
  return spanned;
}

std::optional<Symbol> TileGrid::cut(const std::vector<int>& last) {
  std::vector<int> order;
  for (int i = 0; i < std::ssize(shared_); ++i) {
    if (std::ranges::count(last, i) == 0) order.push_back(i);
  }
  std::ranges::copy_if(last, std::back_inserter(order), [](int i) { return i >= 0; });
  if (order.empty()) return std::nullopt;

  std::vector<Symbol> loops;
  for (const int i : order) {
    const te::Split split = tiles_->split(nest_of(*tiles_).axes[i], sizes_[i]);
    tiles_->parallel(loops.emplace_back(split.outer));
    inner_.emplace(i, split.inner);
  }
  Symbol innermost = loops.back();
  for (const int i : order) loops.push_back(inner_.at(i));
  tiles_->reorder(loops);
  return innermost;
}

void TileGrid::attach_all(const std::optional<Symbol>& loop) {
  for (const Stage& stage : dag_.stages) {
    if (loop && is_used(stage)) loops_of(stage).compute_at(*tiles_, *loop);
  }
}

}  // namespace cinter::lower
