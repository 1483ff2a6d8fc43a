#include "lower/product_tiling.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "lower/product_schedule.h"
#include "lower/tile_grid.h"
#include "lower/tile_shape.h"

namespace cinter::lower {
namespace {

class ProductTiler : TileGrid {
 public:
  ProductTiler(te::Schedule& schedule, const Formulas& formulas,
               const std::vector<SharedAxis>& shared, const Target& target, const Choices& choices)
      : TileGrid(schedule, formulas, shared, target), choices_(choices) {}

  void run(const std::vector<const Step*>& products) {
    if (!tile_by_registers(products)) tile_by_rows(products);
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

  /// Whether some output is contiguous along `axis`.
  [[nodiscard]] bool writes_along(const SharedAxis& axis) const {
    return std::ranges::any_of(formulas_.steps, [&](const Step& step) {
      return step.output && stride_in(step.output->position, axis.in.at(&step)) == Dim(1);
    });
  }

  [[nodiscard]] Tile tile_for(const Step& step) const {
    return tile_of(step, narrowed_.contains(&step) ? narrowed_.at(&step) : Tile());
  }

  /// Where all steps share the products' rows and columns, the others follow each register tile
  /// while it is hot. A task is a few panels by one block of rows.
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

    ProductParameters chosen = choose_parameters(first, target_, choices_, 0, 1);
    // An output that runs down the rows waits for enough tiles to fill whole lines of the cache.
    constexpr int64_t kTilesToTurn = 8;
    const bool is_turned = rows >= 0 && writes_along(shared_[rows]);
    const int64_t pass_rows = chosen.rows * (is_turned ? kTilesToTurn : 1);
    chosen.block_rows = std::max(chosen.block_rows, pass_rows);
    sizes_[columns] = chosen.sweep * chosen.panels * chosen.columns;
    if (rows >= 0) sizes_[rows] = chosen.block_rows;
    std::vector<int> order = {rows, columns};
    for (int i = 0; chosen.rows_first && i < std::ssize(shared_); ++i) {
      if (i != rows && i != columns) order.insert(order.end() - 1, i);
    }
    const Symbol task = cut(order).value();
    attach_all(task);
    if (rows >= 0) {
      sizes_[rows] = pass_rows;
      sizes_[columns] = chosen.panels * chosen.columns;
      const auto [down, across] =
          tiles_->tile(inner_.at(rows), inner_.at(columns), sizes_[rows], sizes_[columns]);
      if (!is_turned) prefetch_epilogue(down.inner, rows, columns, chosen.rows);
      move_rows_into(across.outer, shared_[rows], /*products_too=*/!chosen.by_slabs);
    }
    for (const Step* step : products) {
      ProductParameters own = choose_parameters(*step, target_, choices_, 0, 1);
      own.block_rows = chosen.block_rows;
      own.panels = std::min(own.panels, chosen.panels);
      own.by_slabs &= chosen.by_slabs;
      own.sweep = chosen.sweep;
      if (own.sweep > 1) copy_panels_together(*step->product);
      schedule_product(stage(*step), *step->product, own, target_);
    }
    return true;
  }

  /// Computes the steps that have `rows` in a `loop` over parts of a task.
  void move_rows_into(const Symbol& loop, const SharedAxis& rows, bool products_too) {
    std::vector<const Step*> inside;
    for (const Step& step : std::views::reverse(formulas_.steps)) {
      if (!is_used(step) || !rows.in.contains(&step) || !serves_only(step, inside)) continue;
      if (step.product && !products_too) continue;
      stage(step).compute_at(*tiles_, loop);
      inside.push_back(&step);
    }
  }

  /// Copies all the panels that a task reads in one pass, in the order of their source.
  void copy_panels_together(const Product& product) {
    const Step* copy = formulas_.step_of(product.panels.buffer);
    if (copy == nullptr) return;
    te::Stage& copier = stage(*copy);
    narrowed_[copy].emplace(product.columns, product.width);
    const te::Split columns = copier.split(product.columns, product.width);
    if (grain_of(copier, tile_for(*copy), target_).across >= 0) {
      std::vector<Symbol> order = copier.loops();
      std::rotate(order.begin(), order.end() - 2, order.end() - 1);
      copier.reorder(order);
    }
    schedule_step(copier, tile_for(*copy), target_, {{product.columns, columns.inner}});
    copier.nest().panel_width = product.width;
    scheduled_.insert(copy);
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

    const ProductParameters chosen =
        choose_parameters(first, target_, choices_, row_bytes, batches);
    const std::optional<TallTask> tall = rows < 0 || choices_.block_rows > 0
                                             ? std::nullopt
                                             : choose_tall_task(products, chosen, target_, batches);
    if (rows >= 0) sizes_[rows] = tall ? tall->rows : chosen.block_rows;
    for (const Step* step : products) {
      const int columns = shared_as(*step, step->product->columns);
      if (columns >= 0 && columns != rows) sizes_[columns] = kMaxDim + 1;
    }
    attach_all(cut({rows}));
    if (tall) {
      sizes_[rows] = tall->pass_rows;
      const Symbol pass = tiles_->split(inner_.at(rows), sizes_[rows]).outer;
      move_rows_into(pass, shared_[rows], /*products_too=*/true);
    }
    for (const Step* step : products) {
      const ProductParameters own = choose_parameters(*step, target_, choices_, row_bytes, batches);
      const auto [panels, tiles] = schedule_product(stage(*step), *step->product, own, target_);
      if (tiles && step == products.back()) prefetch_outputs(*step, *tiles, own);
      if (tall) {
        copy_panels_together(*step->product);
      } else if (const Step* panel = formulas_.step_of(step->product->panels.buffer)) {
        stage(*panel).compute_at(stage(*step), panels);
        narrowed_[panel].emplace(step->product->columns, own.columns);
      }
    }
    if (rows < 0) return;
    const int64_t few =
        std::clamp<int64_t>(tile_size(choices_) / longest, 1, target_.lanes(DType::kF32));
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
  std::map<const Step*, Tile> narrowed_;  ///< For steps that are computed further in.
  std::set<const Step*> scheduled_;
};

}  // namespace

void schedule_around(const std::vector<const Step*>& products, te::Schedule& schedule,
                     const Formulas& formulas, const std::vector<SharedAxis>& shared,
                     const Target& target, const Choices& choices) {
  ProductTiler(schedule, formulas, shared, target, choices).run(products);
}

}  // namespace cinter::lower
