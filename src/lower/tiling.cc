#include "lower/tiling.h"

#include <algorithm>
#include <ranges>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "lower/product_tiling.h"
#include "lower/tile_grid.h"
#include "lower/tile_shape.h"

namespace cinter::lower {
namespace {

/// For a group without products.
class Tiler : TileGrid {
 public:
  Tiler(te::Schedule& schedule, const Formulas& formulas, const std::vector<SharedAxis>& shared,
        const Target& target, const Choices& choices)
      : TileGrid(schedule, formulas, shared, target), tile_size_(tile_size(choices)) {}

  void run() {
    size_tiles_by_grain();
    attach_all(cut({}));
    for (const Step& step : formulas_.steps) {
      if (is_used(step)) schedule_step(stage(step), tile_of(step), target_);
    }
  }

 private:
  /// Tiles are long along the grain of the heaviest step, or of the operand that it transposes.
  void size_tiles_by_grain() {
    constexpr int64_t kTransposedRows = 64;
    constexpr int64_t kColumns = 256;
    const auto weight = [&](const Step& step) {
      return is_used(step) ? estimate(evaluations(step)) : -1;
    };
    const Step& heaviest = *std::ranges::max_element(formulas_.steps, {}, weight);
    const Grain grain = grain_of(stage(heaviest), {}, target_);

    int64_t room =
        std::max<int64_t>(tile_size_ * points() / std::max(weight(heaviest), points()), 1);
    // A row of unknown length may be very long, and must then have a tile to itself.
    Dim all_points = 1;
    for (const SharedAxis& axis : shared_) all_points *= axis.extent;
    if (!divide_exactly(evaluations(heaviest), all_points).value_or(0).is_constant()) room = 1;
    int64_t spanned = 1;
    if (grain.across >= 0) {
      spanned = spend(heaviest, grain.runs[grain.lanes], kColumns);
      spanned *= spend(heaviest, grain.runs[grain.across], kTransposedRows);
    } else if (grain.lanes >= 0) {
      spanned = spend(heaviest, grain.runs[grain.lanes],
                      std::max(room, std::clamp<int64_t>(points() / 4, 16, kColumns)));
    }
    for (const Step& step : formulas_.steps) {
      if (spanned > 1 && step.output && &step != &heaviest) spanned *= spend_on_lines(step);
    }
    spend(heaviest, heaviest.tensor->axes, room / spanned);
  }

  /// A result that lies across the grain still gets whole lines of the cache from each tile.
  int64_t spend_on_lines(const Step& step) {
    const int64_t wanted = 2 * kAlignment / size_of(step.tensor->type.dtype);
    int64_t spanned = 1;
    for (const Symbol& axis : std::views::reverse(step.tensor->axes)) {
      if (spanned < wanted && stride_in(step.output->position, axis) == Dim(spanned))
        spanned *= spend(step, {axis}, wanted);
    }
    return spanned;
  }

  int64_t tile_size_;
};

}  // namespace

void schedule_tiles(te::Schedule& schedule, const Formulas& formulas,
                    const std::vector<SharedAxis>& shared, const Target& target,
                    const Choices& choices) {
  std::vector<const Step*> products;
  for (const Step& step : formulas.steps) {
    if (!computes(schedule, step)) continue;
    schedule[step.tensor].nest().flushes_subnormals = step.may_flush;
    if (step.product) products.push_back(&step);
  }
  if (products.empty()) {
    Tiler(schedule, formulas, shared, target, choices).run();
  } else {
    schedule_around(products, schedule, formulas, shared, target, choices);
  }
}

}  // namespace cinter::lower
