#include "lower/cpu/matmul_tiling.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "lower/cpu/matmul_schedule.h"
#include "lower/cpu/tiling.h"
#include "lower/tile_grid.h"

namespace cinter::lower {
namespace {

using namespace fusion;
using cost::MatmulConfig;
using cost::MatmulPlan;

class MatmulTiler : TileGrid {
 public:
  MatmulTiler(te::Schedule& schedule, const ComputeDag& dag, const std::vector<SharedAxis>& shared,
              const Target& target, const Choices& choices)
      : TileGrid(schedule, dag, shared, target), choices_(choices) {}

  void run(const std::vector<const Stage*>& matmuls) {
    const MatmulPlan plan = cost::plan_matmuls(matmuls, dag_, shared_, target_, choices_);
    if (plan.columns >= 0) {
      tile_by_registers(matmuls, plan);
    } else {
      tile_by_rows(matmuls, plan);
    }
    for (const Stage& stage : dag_.stages) {
      if (stage.matmul || !is_used(stage) || scheduled_.contains(&stage)) continue;
      schedule_stage(loops_of(stage), tile_for(stage), target_);
    }
  }

 private:
  /// Whether no stage but `readers` reads `stage`.
  [[nodiscard]] bool serves_only(const Stage& stage, const std::vector<const Stage*>& readers) {
    return std::ranges::none_of(dag_.stages, [&](const Stage& other) {
      return is_used(other) && std::ranges::count(readers, &other) == 0 &&
             nest_of(loops_of(other)).reads_from(stage.tensor);
    });
  }

  [[nodiscard]] Tile tile_for(const Stage& stage) const {
    return tile_of(stage, narrowed_.contains(&stage) ? narrowed_.at(&stage) : Tile());
  }

  /// A task is an M block by an N block, and the epilogue follows each register tile while that is
  /// in the first-level cache.
  void tile_by_registers(const std::vector<const Stage*>& matmuls, const MatmulPlan& plan) {
    const int rows = plan.rows;
    const int columns = plan.columns;
    const MatmulConfig& config = plan.configs.front();
    sizes_[columns] = config.panels_in_n_block * config.panels * config.columns;
    if (rows >= 0) sizes_[rows] = plan.task_rows;
    std::vector<int> order = {rows, columns};
    for (int i = 0; config.rows_first && i < std::ssize(shared_); ++i) {
      if (i != rows && i != columns) order.insert(order.end() - 1, i);
    }
    const Symbol task = cut(order).value();
    attach_all(task);
    if (rows >= 0) {
      sizes_[rows] = plan.pass_rows;
      sizes_[columns] = config.panels * config.columns;
      const auto [down, across] =
          tiles_->tile(inner_.at(rows), inner_.at(columns), sizes_[rows], sizes_[columns]);
      if (!plan.writes_transposed) prefetch_epilogue(down.inner, rows, columns, config.rows);
      move_rows_into(across.outer, shared_[rows], /*matmuls_too=*/!config.k_blocks_outermost);
    }
    for (std::size_t i = 0; i < matmuls.size(); ++i) {
      const Matmul& matmul = matmuls[i]->matmul.value();
      if (config.panels_in_n_block > 1) pack_panels_together(matmul);
      schedule_matmul(loops_of(*matmuls[i]), matmul, plan.configs[i], target_);
    }
  }

  /// Computes the stages that have `rows` in a `loop` over parts of a task.
  void move_rows_into(const Symbol& loop, const SharedAxis& rows, bool matmuls_too) {
    std::vector<const Stage*> inside;
    for (const Stage& stage : std::views::reverse(dag_.stages)) {
      if (!is_used(stage) || !rows.in.contains(&stage) || !serves_only(stage, inside)) continue;
      if (stage.matmul && !matmuls_too) continue;
      loops_of(stage).compute_at(*tiles_, loop);
      inside.push_back(&stage);
    }
  }

  /// Packs all the panels that a task reads in one pass, in the order of their source.
  void pack_panels_together(const Matmul& matmul) {
    const Stage* copy = dag_.stage_of(matmul.panels.buffer);
    if (copy == nullptr) return;
    te::Stage& copier = loops_of(*copy);
    narrowed_[copy].emplace(matmul.columns, matmul.kernel.width);
    const te::Split columns = copier.split(matmul.columns, matmul.kernel.width);
    if (access_pattern_of(copier, tile_for(*copy), target_).across >= 0) {
      std::vector<Symbol> order = copier.loops();
      std::rotate(order.begin(), order.end() - 2, order.end() - 1);
      copier.reorder(order);
    }
    schedule_stage(copier, tile_for(*copy), target_, {{matmul.columns, columns.inner}});
    nest_of(copier).panel_width = matmul.kernel.width;
    scheduled_.insert(copy);
  }

  /// The rows of a tile lie far apart in a result or a residual, where the hardware does not
  /// foresee them. So those of the next tile are fetched while its matmul runs.
  void prefetch_epilogue(const Symbol& each_row, int rows, int columns, int64_t ahead) {
    for (const Stage& stage : dag_.stages) {
      Substitution next;
      for (const Symbol& axis : stage.tensor->axes) {
        const int i = shared_as(stage, axis);
        if (i >= 0) next.emplace(axis, nest_of(*tiles_).axes[i] + (i == rows ? ahead : 0));
      }
      if (!is_used(stage) || stage.is_panel || next.size() < stage.tensor->axes.size()) continue;
      const auto fetch = [&](const loop::Buffer& buffer, const Dim& own) {
        const Dim position = substitute(own, next);
        const auto is_known = [&](const Symbol& x) {
          return !x.is_index() || std::ranges::count(nest_of(*tiles_).axes, x) > 0;
        };
        if (depends_on(position, nest_of(*tiles_).axes[rows]) &&
            depends_on(position, nest_of(*tiles_).axes[columns]) &&
            std::ranges::all_of(symbols_in(position), is_known)) {
          const int64_t line = kAlignment / size_of(buffer->type.dtype);
          const bool is_contiguous = stride_in(position, nest_of(*tiles_).axes[columns]) == Dim(1);
          for (int64_t at = 0; at < (is_contiguous ? sizes_[columns] : 1); at += line)
            tiles_->prefetch(each_row, buffer, position + at);
        }
      };
      if (stage.output) fetch(stage.output->buffer, stage.output->position);
      for (const auto& [buffer, indices] : nest_of(loops_of(stage)).reads) {
        if (!dag_.stage_of(buffer)) fetch(buffer, flatten(indices, buffer->type.shape));
      }
    }
  }

  /// A task takes a block of whole rows through all the stages, as in attention, and each matmul
  /// walks its own panels.
  void tile_by_rows(const std::vector<const Stage*>& matmuls, const MatmulPlan& plan) {
    const int rows = plan.rows;
    const bool has_passes = plan.pass_rows > 0;
    if (rows >= 0) sizes_[rows] = plan.task_rows;
    for (const Stage* stage : matmuls) {
      const int columns = shared_as(*stage, stage->matmul->columns);
      if (columns >= 0 && columns != rows) sizes_[columns] = plan.task_columns;
    }
    attach_all(cut({rows}));
    if (has_passes) {
      sizes_[rows] = plan.pass_rows;
      const Symbol pass = tiles_->split(inner_.at(rows), sizes_[rows]).outer;
      move_rows_into(pass, shared_[rows], /*matmuls_too=*/true);
    }
    for (std::size_t i = 0; i < matmuls.size(); ++i) {
      const Stage* stage = matmuls[i];
      const MatmulConfig& own = plan.configs[i];
      const auto [panels, tiles] = schedule_matmul(loops_of(*stage), *stage->matmul, own, target_);
      if (tiles && stage == matmuls.back()) prefetch_outputs(*stage, *tiles, own);
      if (has_passes) {
        pack_panels_together(*stage->matmul);
      } else if (const Stage* panel = dag_.stage_of(stage->matmul->panels.buffer)) {
        loops_of(*panel).compute_at(loops_of(*stage), panels);
        narrowed_[panel].emplace(stage->matmul->columns, own.columns);
      }
    }
    if (rows < 0) return;
    const int64_t few =
        std::clamp<int64_t>(tile_size(choices_) / plan.longest_row, 1, target_.lanes(DType::kF32));
    for (const Stage& stage : std::views::reverse(dag_.stages))
      nest_rows(stage, shared_[rows], few);
  }

  /// A block's outputs are written all at once, after its last matmul. So each register tile of
  /// that fetches the places where its own elements will go.
  void prefetch_outputs(const Stage& last, const Symbol& tiles, const MatmulConfig& tile) {
    for (const Stage& stage : dag_.stages) {
      if (&stage <= &last || !stage.output || stage.tensor->type.shape != last.tensor->type.shape)
        continue;
      Substitution same;
      for (std::size_t i = 0; i < stage.tensor->axes.size(); ++i)
        same.emplace(stage.tensor->axes[i], last.tensor->axes[i]);
      const Dim position = substitute(stage.output->position, same);
      const std::optional<Dim> pitch = stride_in(position, *last.matmul->rows);
      if (!pitch || stride_in(position, last.matmul->columns) != Dim(1)) continue;
      const int64_t line = kAlignment / size_of(stage.tensor->type.dtype);
      for (int64_t row = 0; row < tile.rows; ++row) {
        for (int64_t at = 0; at < tile.columns; at += line)
          loops_of(last).prefetch(tiles, stage.output->buffer, position + row * *pitch + at);
      }
    }
  }

  /// Has the stages that only serve `host` run a few rows at a time, inside it. A block of rows
  /// outgrows the first-level cache, and a few do not.
  void nest_rows(const Stage& host, const SharedAxis& rows, int64_t few) {
    if (host.tensor->reduction || !rows.in.contains(&host) || !is_used(host) ||
        narrowed_.contains(&host))
      return;
    std::vector<const Stage*> family = {&host};
    for (const Stage& stage : std::views::reverse(dag_.stages)) {
      if (&stage >= &host || stage.matmul || stage.output || !rows.in.contains(&stage) ||
          !is_used(stage))
        continue;
      if (serves_only(stage, family)) family.push_back(&stage);
    }
    if (family.size() == 1) return;

    const Symbol& axis = rows.in.at(&host);
    const te::Split split = loops_of(host).split(axis, few);
    std::vector<Symbol> order = {split.outer};
    for (const Symbol& own : host.tensor->axes) order.push_back(own == axis ? split.inner : own);
    loops_of(host).reorder(order);
    for (const Stage* stage : family) {
      narrowed_[stage].emplace(rows.in.at(stage), few);
      if (stage != &host) loops_of(*stage).compute_at(loops_of(host), split.outer);
    }
    schedule_stage(loops_of(host), tile_for(host), target_, {{axis, split.inner}});
    scheduled_.insert(&host);
  }

  const Choices& choices_;
  std::map<const Stage*, Tile> narrowed_;  ///< For stages that are computed further in.
  std::set<const Stage*> scheduled_;
};

}  // namespace

void schedule_around_matmuls(const std::vector<const Stage*>& matmuls, te::Schedule& schedule,
                             const ComputeDag& dag, const std::vector<SharedAxis>& shared,
                             const Target& target, const Choices& choices) {
  MatmulTiler(schedule, dag, shared, target, choices).run(matmuls);
}

}  // namespace cinter::lower
