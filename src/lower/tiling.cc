#include "lower/tiling.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "lower/product_schedule.h"
#include "lower/tile_grid.h"

namespace cinter::lower {
namespace {

/// Evaluations in a tile. Its steps should find each other's results in the first-level cache, and
/// follow each other so closely that one's arithmetic hides another's waiting for memory.
constexpr int64_t kTileSize = 512;

class Tiler : TileGrid {
 public:
  Tiler(te::Schedule& schedule, const Formulas& formulas, const std::vector<SharedAxis>& shared,
        const Target& target, const Choices& choices)
      : TileGrid(schedule, formulas, shared, target),
        choices_(choices),
        tile_size_(choices.tile_size > 0 ? choices.tile_size : kTileSize) {}

  void run() {
    std::vector<const Step*> products;
    for (const Step& step : formulas_.steps) {
      if (step.product && is_used(step)) products.push_back(&step);
    }
    if (products.empty()) {
      size_tiles_by_grain();
      attach_all(cut({}));
    } else if (!tile_by_registers(products)) {
      tile_by_rows(products);
    }
    for (const Step& step : formulas_.steps) {
      if (step.product || !is_used(step) || scheduled_.contains(&step)) continue;
      schedule_step(stage(step), tile_for(step), target_);
    }
  }

 private:
  /// Whether no step but `readers` reads `step`.
  [[nodiscard]] bool serves_only(const Step& step, const std::vector<const Step*>& readers) {
    return std::ranges::none_of(formulas_.steps, [&](const Step& other) {
      return is_used(other) && std::ranges::count(readers, &other) == 0 &&
             stage(other).nest().reads_from(step.tensor);
    });
  }

  [[nodiscard]] Tile tile_for(const Step& step) const {
    return tile_of(step, narrowed_.contains(&step) ? narrowed_.at(&step) : Tile());
  }

  // ---- Without products ----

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

  // ---- With products ----

  /// Where all steps share the products' rows and columns, the others follow each register tile
  /// while it is hot. A task is one panel by one block of rows.
  bool tile_by_registers(const std::vector<const Step*>& products) {
    const Step& first = *products.front();
    const int rows = shared_as(first, first.product->rows);
    const int columns = shared_as(first, first.product->columns);
    const auto fits = [&](const Step* step) {
      return shared_as(*step, step->product->columns) == columns &&
             shared_as(*step, step->product->rows) == rows &&
             step->product->rows.has_value() == (rows >= 0);
    };
    if (columns < 0 || !std::ranges::all_of(products, fits)) return false;

    const ProductParameters chosen = choose_parameters(first, target_, choices_, 0, 1);
    sizes_[columns] = chosen.panels * chosen.columns;
    if (rows >= 0) sizes_[rows] = chosen.block_rows;
    std::vector<int> order = {rows, columns};
    for (int i = 0; chosen.rows_first && i < std::ssize(shared_); ++i) {
      if (i != rows && i != columns) order.insert(order.end() - 1, i);
    }
    const Symbol task = cut(order).value();
    attach_all(task);
    if (rows >= 0) {
      sizes_[rows] = chosen.rows;
      const te::Split split = tiles_->split(inner_.at(rows), chosen.rows);
      const Symbol& register_tile = split.outer;
      prefetch_epilogue(split.inner, rows, columns, chosen.rows);
      std::vector<const Step*> inside;
      for (const Step& step : std::views::reverse(formulas_.steps)) {
        if (!is_used(step) || !shared_[rows].in.contains(&step) || !serves_only(step, inside))
          continue;
        if (step.product && chosen.by_slabs) continue;
        stage(step).compute_at(*tiles_, register_tile);
        inside.push_back(&step);
      }
    }
    for (const Step* step : products) {
      ProductParameters own = choose_parameters(*step, target_, choices_, 0, 1);
      own.block_rows = chosen.block_rows;
      own.panels = std::min(own.panels, chosen.panels);
      own.by_slabs &= chosen.by_slabs;
      schedule_product(stage(*step), *step->product, own, target_);
    }
    return true;
  }

  /// The rows of a tile lie far apart in a result or a residual, where the hardware does not
  /// foresee them. So those of the next tile are fetched while its product runs.
  void prefetch_epilogue(const Symbol& each_row, int rows, int columns, int64_t ahead) {
    for (const Step& step : formulas_.steps) {
      Substitution next;
      for (const Symbol& axis : step.tensor->axes) {
        const int i = shared_as(step, axis);
        if (i >= 0) next.emplace(axis, tiles_->nest().axes[i] + (i == rows ? ahead : 0));
      }
      if (!is_used(step) || step.is_panel || next.size() < step.tensor->axes.size()) continue;
      const auto fetch = [&](const loop::Buffer& buffer, const Dim& own) {
        const Dim position = substitute(own, next);
        const auto is_known = [&](const Symbol& x) {
          return !x.is_index() || std::ranges::count(tiles_->nest().axes, x) > 0;
        };
        if (depends_on(position, tiles_->nest().axes[rows]) &&
            depends_on(position, tiles_->nest().axes[columns]) &&
            std::ranges::all_of(symbols_in(position), is_known)) {
          const int64_t line = kAlignment / size_of(buffer->type.dtype);
          const bool is_contiguous = stride_in(position, tiles_->nest().axes[columns]) == Dim(1);
          for (int64_t at = 0; at < (is_contiguous ? sizes_[columns] : 1); at += line)
            tiles_->prefetch(each_row, buffer, position + at);
        }
      };
      if (step.output) fetch(step.output->buffer, step.output->position);
      for (const auto& [buffer, indices] : stage(step).nest().reads) {
        if (!formulas_.step_of(buffer)) fetch(buffer, te::flatten(indices, buffer->type.shape));
      }
    }
  }

  /// Otherwise a task is a block of whole rows, as in attention, and products walk their own
  /// panels.
  void tile_by_rows(const std::vector<const Step*>& products) {
    const Step& first = *products.front();
    const int rows = shared_as(first, first.product->rows);
    int64_t longest = 1;
    for (const Step* step : products)
      longest = std::max(longest, estimate(step->product->columns.extent()));
    int64_t batches = 1;
    for (int i = 0; i < std::ssize(shared_); ++i)
      batches *= i == rows ? 1 : estimate(shared_[i].extent);
    const int64_t row_bytes = 2 * longest * size_of(first.tensor->type.dtype);

    if (rows >= 0)
      sizes_[rows] = choose_parameters(first, target_, choices_, row_bytes, batches).block_rows;
    for (const Step* step : products) {
      const int columns = shared_as(*step, step->product->columns);
      if (columns >= 0 && columns != rows) sizes_[columns] = kMaxDim + 1;
    }
    attach_all(cut({rows}));
    for (const Step* step : products) {
      const ProductParameters own = choose_parameters(*step, target_, choices_, row_bytes, batches);
      const auto [panels, tiles] = schedule_product(stage(*step), *step->product, own, target_);
      if (tiles && step == products.back()) prefetch_outputs(*step, *tiles, own);
      if (const Step* panel = formulas_.step_of(step->product->panels.buffer)) {
        stage(*panel).compute_at(stage(*step), panels);
        narrowed_[panel].emplace(step->product->columns, own.columns);
      }
    }
    if (rows < 0) return;
    const int64_t few = std::clamp<int64_t>(tile_size_ / longest, 1, target_.lanes(DType::kF32));
    for (const Step& step : std::views::reverse(formulas_.steps))
      nest_rows(step, shared_[rows], few);
  }

  /// A block's outputs are written all at once, after its last product. So each register tile of
  /// that fetches the places where its own elements will go.
  void prefetch_outputs(const Step& last, const Symbol& tiles, const ProductParameters& tile) {
    for (const Step& step : formulas_.steps) {
      if (&step <= &last || !step.output || step.tensor->type.shape != last.tensor->type.shape)
        continue;
      Substitution same;
      for (std::size_t i = 0; i < step.tensor->axes.size(); ++i)
        same.emplace(step.tensor->axes[i], last.tensor->axes[i]);
      const Dim position = substitute(step.output->position, same);
      const std::optional<Dim> pitch = stride_in(position, *last.product->rows);
      if (!pitch || stride_in(position, last.product->columns) != Dim(1)) continue;
      const int64_t line = kAlignment / size_of(step.tensor->type.dtype);
      for (int64_t row = 0; row < tile.rows; ++row) {
        for (int64_t at = 0; at < tile.columns; at += line)
          stage(last).prefetch(tiles, step.output->buffer, position + row * *pitch + at);
      }
    }
  }

  /// Has the steps that only serve `host` run a few rows at a time, inside it. A block of rows
  /// outgrows the first-level cache, and a few do not.
  void nest_rows(const Step& host, const SharedAxis& rows, int64_t few) {
    if (host.tensor->reduction || !rows.in.contains(&host) || !is_used(host) ||
        narrowed_.contains(&host))
      return;
    std::vector<const Step*> family = {&host};
    for (const Step& step : std::views::reverse(formulas_.steps)) {
      if (&step >= &host || step.product || step.output || !rows.in.contains(&step) ||
          !is_used(step))
        continue;
      if (serves_only(step, family)) family.push_back(&step);
    }
    if (family.size() == 1) return;

    const Symbol& axis = rows.in.at(&host);
    const te::Split split = stage(host).split(axis, few);
    std::vector<Symbol> order = {split.outer};
    for (const Symbol& own : host.tensor->axes) order.push_back(own == axis ? split.inner : own);
    stage(host).reorder(order);
    for (const Step* step : family) {
      narrowed_[step].emplace(rows.in.at(step), few);
      if (step != &host) stage(*step).compute_at(stage(host), split.outer);
    }
    schedule_step(stage(host), tile_for(host), target_, {{axis, split.inner}});
    scheduled_.insert(&host);
  }

  const Choices& choices_;
  int64_t tile_size_;
  std::map<const Step*, Tile> narrowed_;  ///< For steps that are computed further in.
  std::set<const Step*> scheduled_;
};

}  // namespace

void schedule_tiles(te::Schedule& schedule, const Formulas& formulas,
                    const std::vector<SharedAxis>& shared, const Target& target,
                    const Choices& choices) {
  Tiler(schedule, formulas, shared, target, choices).run();
}

}  // namespace cinter::lower
