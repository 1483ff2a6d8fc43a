#include "lower/stage_schedule.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <span>

#include "base/dim_bounds.h"
#include "base/rounding.h"
#include "cost/tiles.h"

namespace cinter::lower {
namespace {

using namespace cost;

/// A float sum takes at most this many terms in a row, before it starts on a fresh partial sum.
constexpr int64_t kSumBlock = 256;
/// A reduction of at most so many terms stays in registers, as that of a window of 8x8 does.
constexpr int64_t kFewTerms = 64;

class StageScheduler {
 public:
  StageScheduler(te::Stage& stage, const Tile& tile, const Target& target,
                 const std::map<Symbol, Symbol>& loops)
      : stage_(stage),
        tile_(tile),
        target_(target),
        pattern_(access_pattern_of(stage, tile, target)) {
    for (Run run : pattern_.runs) {
      const bool reduces = std::ranges::count(nest_of(stage).reduction.axes, run.front()) > 0;
      for (Symbol& axis : run) axis = loops.contains(axis) ? loops.at(axis) : axis;
      loops_.push_back(fuse_run(stage, run));
      (reduces ? reducing_ : spatial_).push_back(loops_.back());
    }
  }

  void run() {
    if (pattern_.lanes < 0) {
      if (!reducing_.empty()) accumulate(1);
    } else if (reducing_.empty()) {
      map();
    } else if (std::ranges::count(reducing_, loops_[pattern_.lanes]) > 0) {
      reduce_along_lanes();
    } else if (pattern_.sliding >= 0 && is_short()) {
      slide();
    } else {
      reduce_across_lanes();
    }
  }

 private:
  /// Several registers at once hide latency: tanh, erf and exp in a row take 1.4 times as long in
  /// one. A heavy formula gets fewer, since its code and its compile time grow with them. That
  /// costs a chain of seven such functions a third of its speed.
  [[nodiscard]] int64_t widest() const {
    constexpr int64_t kHeavy = 128;
    const int64_t lanes = natural_lanes(stage_, target_);
    if (pattern_.gathers) return lanes;
    if (loop::cost_of(nest_of(stage_).body) > kHeavy) return lanes * target_.vector_registers / 16;
    const bool is_plain =
        run_extent().is_constant() && pattern_.across < 0 && !nest_of(stage_).reduction.tuple;
    return lanes * (is_plain ? 4 : 2);
  }

  [[nodiscard]] Dim run_extent() const { return extent_of(pattern_.runs[pattern_.lanes], tile_); }

  /// Fewer, where that spares a short run its tail.
  [[nodiscard]] int64_t width() const {
    const int64_t lanes = natural_lanes(stage_, target_);
    const Dim extent = run_extent();
    int64_t width = widest();
    while (width > lanes && extent.is_constant() && extent.value() % width != 0 &&
           extent.value() < 8 * width) {
      width /= 2;
    }
    return width;
  }

  /// Moves the vector run to the back of `loops`, and gives it.
  Symbol take_lanes(std::vector<Symbol>& loops) const {
    std::erase(loops, loops_[pattern_.lanes]);
    return loops.emplace_back(loops_[pattern_.lanes]);
  }

  void map() {
    const te::Split lanes = stage_.split(take_lanes(spatial_), width());
    spatial_.back() = lanes.outer;
    if (pattern_.across >= 0) {
      // Unrolling 16 bytes' worth lets the back end load whole blocks and transpose them.
      std::erase(spatial_, loops_[pattern_.across]);
      const int64_t bytes = size_of(nest_of(stage_).tensor->type.dtype);
      // Whole lines of that operand are used up at once, since its other rows may evict them.
      const te::Split lines = stage_.split(loops_[pattern_.across], 128 / bytes);
      const te::Split rows = stage_.split(lines.inner, 16 / bytes);
      spatial_.insert(spatial_.end() - 1, lines.outer);
      spatial_.insert(spatial_.end(), {rows.outer, rows.inner});
      stage_.unroll(rows.inner);
    }
    if (pattern_.interleaved >= 0) {
      // The back end then shuffles the vectors together, and stores them at once.
      std::erase(spatial_, loops_[pattern_.interleaved]);
      stage_.unroll(spatial_.emplace_back(loops_[pattern_.interleaved]));
    }
    spatial_.push_back(lanes.inner);
    stage_.reorder(spatial_).vectorize(lanes.inner);
  }

  /// Each lane sums its own share of a row.
  void reduce_along_lanes() {
    take_lanes(reducing_);
    stage_.reorder(reducing_);
    const int64_t lanes = width();
    std::vector<Symbol> caches = block_sums(stage_, reducing_, lanes);
    const te::Split split = stage_.split(reducing_.back(), lanes);
    std::ranges::replace(caches, split.whole, split.outer);
    stage_.vectorize(split.inner);
    for (const Symbol& loop : caches) stage_.cache_write(loop);
  }

  [[nodiscard]] bool is_short() const {
    const Dim terms = product(extents_of(reducing_));
    // Where one axis is empty, another may be long.
    return terms != 0 && terms.is_constant() && terms.value() <= kFewTerms;
  }

  /// Down 48 rows of 1,024, which overflow the first-level cache, reading all at once took 1.6
  /// times as long as eight at a time. Rows that fit it took as long either way.
  [[nodiscard]] bool rows_evict_each_other() const {
    const Dim elements = product(extents_of(reducing_)) * run_extent();
    return reducing_.size() == 1 && elements.is_constant() &&
           elements.value() * size_of(nest_of(stage_).tensor->type.dtype) > target_.l1_bytes;
  }

  /// A depthwise convolution or a pool keeps a vector for each of several neighbouring windows in
  /// registers. Each input and each weight of a row of taps is then loaded once for all of them.
  void slide() {
    const Dim places = extent_of(pattern_.runs[pattern_.sliding], tile_);
    const int64_t most = windows_at_once(target_);
    const te::Split lanes = stage_.split(take_lanes(spatial_), natural_lanes(stage_, target_));
    spatial_.pop_back();
    std::erase(spatial_, loops_[pattern_.sliding]);
    const te::Split windows = stage_.split(
        loops_[pattern_.sliding],
        places.is_constant() ? evenly(std::max<int64_t>(places.value(), 1), most) : most);
    spatial_.insert(spatial_.end(), {windows.outer, lanes.outer});
    spatial_.insert(spatial_.end(), reducing_.begin(), reducing_.end());
    spatial_.insert(spatial_.end(), {windows.inner, lanes.inner});
    stage_.reorder(spatial_).unroll(windows.inner).vectorize(lanes.inner);
    stage_.cache_write(reducing_.front()).unroll(reducing_.back());
  }

  /// Each lane sums for an element of its own. Long columns are walked a few rows at a time, across
  /// the whole tile, so that memory is read in order.
  void reduce_across_lanes() {
    // Down 4,096 rows of 1,024, 16 at once took 5% longer, and 32 took 37% longer.
    constexpr int64_t kRowsAtOnce = 8;
    // Each term waits for the one before, so several registers are worth a tail.
    const te::Split lanes = stage_.split(take_lanes(spatial_), widest());
    spatial_.pop_back();
    const bool is_short = this->is_short() && !rows_evict_each_other();
    std::vector<Symbol> inner = reducing_;
    if (is_short) {
      reducing_.clear();
    } else {
      const te::Split rows = stage_.split(reducing_.back(), kRowsAtOnce);
      reducing_.back() = rows.outer;
      inner = {rows.inner};
    }
    std::vector<Symbol> order = spatial_;
    order.insert(order.end(), reducing_.begin(), reducing_.end());
    order.push_back(lanes.outer);
    order.insert(order.end(), inner.begin(), inner.end());
    order.push_back(lanes.inner);
    stage_.reorder(order).vectorize(lanes.inner);
    if (!is_short) accumulate(1);
    stage_.cache_write(inner.front());
    int64_t cost = te::cost_of(nest_of(stage_).tensor) - 1;
    for (const Symbol& loop : std::views::reverse(inner)) {
      if (!is_short) break;
      cost *= loop.extent().value();
      if (cost <= 2 * kFewTerms) stage_.unroll(loop);
    }
  }

  void accumulate(int64_t lanes) {
    for (const Symbol& loop : block_sums(stage_, reducing_, lanes)) stage_.cache_write(loop);
  }

  te::Stage& stage_;
  const Tile& tile_;
  const Target& target_;
  AccessPattern pattern_;
  std::vector<Symbol> loops_;  ///< One for each run.
  std::vector<Symbol> spatial_;
  std::vector<Symbol> reducing_;
};

}  // namespace

std::vector<Symbol> block_sums(te::Stage& stage, std::vector<Symbol>& reducing, int64_t lanes) {
  const te::Nest& nest = nest_of(stage);
  const bool rounds = nest.reduction.tuple || (nest.reduction.combiner == ScalarOp::kAdd &&
                                               is_float(nest.tensor->type.dtype));
  std::vector<Symbol> caches;
  int64_t room = kSumBlock * lanes;
  for (auto i = std::ssize(reducing) - 1; rounds && i >= 0 && caches.size() < 2;) {
    const int64_t extent = range_of(reducing[i].extent()).hi;
    if (extent <= room) {
      room /=
          std::max<int64_t>(i + 1 == std::ssize(reducing) ? std::max(extent, lanes) : extent, 1);
      --i;
      continue;
    }
    const te::Split split = stage.split(reducing[i], room);
    reducing[i] = split.outer;
    reducing.insert(reducing.begin() + i + 1, split.inner);
    caches.push_back(split.inner);
    room = kSumBlock;
  }
  caches.push_back(reducing.front());
  return caches;
}

Symbol fuse_run(te::Stage& stage, const Run& run) {
  Symbol loop = run.back();
  for (auto axis = run.rbegin() + 1; axis != run.rend(); ++axis) loop = stage.fuse(*axis, loop);
  return loop;
}

void schedule_stage(te::Stage& stage, const Tile& tile, const Target& target,
                    const std::map<Symbol, Symbol>& loops) {
  StageScheduler(stage, tile, target, loops).run();
}

}  // namespace cinter::lower
