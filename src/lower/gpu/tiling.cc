// On a GPU a tile is one block's work. Its stages meet in shared memory or, where each thread reads
// back only its own elements, in registers.

#include "lower/gpu/tiling.h"

#include <algorithm>
#include <bit>

#include "base/dim_bounds.h"
#include "lower/gpu/matmul_schedule.h"
#include "lower/tile_grid.h"

namespace cinter::lower {
namespace {

using namespace fusion;

/// The elements in 16 bytes of the largest argument.
int64_t lanes_of(const ComputeDag& dag) {
  const auto bytes = [](const loop::Buffer& buffer) { return estimate(buffer->type.bytes()); };
  return std::min<int64_t>(16 / size_of(std::ranges::max(dag.arguments, {}, bytes)->type.dtype), 8);
}

class BlockTiler : TileGrid {
 public:
  BlockTiler(te::Schedule& schedule, const ComputeDag& dag, const std::vector<SharedAxis>& shared,
             const Target& target)
      : TileGrid(schedule, dag, shared, target), layout_{kThreadsInBlock, lanes_of(dag)} {}

  void run() {
    std::vector<const Stage*> matmuls;
    for (const Stage& stage : dag_.stages) {
      // The operands of an empty matmul are all padding, and would be staged without being read.
      if (stage.matmul && stage.matmul->rows && is_used(stage) && evaluations(stage) != 0)
        matmuls.push_back(&stage);
    }
    if (matmuls.empty()) {
      size_tiles_by_access_pattern();
    } else {
      tile_matmuls(matmuls);
    }
    attach_all(task_);
    for (const Stage& stage : dag_.stages) {
      if (is_used(stage)) spread(loops_of(stage), tile_for(stage));
    }
  }

 private:
  void attach(const te::Tensor& tensor) {
    if (task_) schedule_[tensor].compute_at(*tiles_, *task_);
  }

  void spread(te::Stage& stage, const Tile& tile,
              const std::optional<Symbol>& along = std::nullopt) {
    for (const te::Tensor& added :
         spread_over_threads(schedule_, stage, tile, layout_, target_, along))
      attach(added);
  }

  /// Steps that should meet in registers must not run their rows together, as one alone may.
  [[nodiscard]] Tile tile_for(const Stage& stage) const {
    Tile tile = tile_of(stage);
    bool follows_shared = true;
    for (const Symbol& axis : stage.tensor->axes) {
      const bool is_shared = shared_as(stage, axis) >= 0;
      if (keeps_rows_apart_ && (is_shared || follows_shared)) tile.emplace(axis, kMaxDim);
      follows_shared = is_shared;
    }
    return tile;
  }

  // ---- Without matmuls ----

  void size_tiles_by_access_pattern() {
    // A reduction decides, unless it is a small part of the work.
    const auto weight = [&](const Stage& stage) {
      return is_used(stage) ? estimate(evaluations(stage)) * (stage.tensor->reduction ? 4 : 1) : -1;
    };
    const Stage& heaviest = *std::ranges::max_element(dag_.stages, {}, weight);
    const AccessPattern pattern = access_pattern_of(loops_of(heaviest), {}, target_);
    const std::vector<Symbol>& axes = heaviest.tensor->axes;
    const Run along = pattern.lanes < 0 ? Run() : pattern.runs[pattern.lanes];
    const int64_t each = std::max<int64_t>(estimate(evaluations(heaviest)) / points(), 1);

    if (pattern.across >= 0) return transpose(heaviest, along, pattern.runs[pattern.across]);
    if (!along.empty() && std::ranges::count(axes, along.front()) == 0) {
      const Dim row = product(extents_of(along));
      share_rows(row);
      spend(heaviest, axes, kThreadsInBlock / layout_.along);
      task_ = cut({});
      if (provably_le(row, kMostUnrolledIterations * layout_.along * layout_.lanes)) keep_rows();
      return;
    }
    // Long columns get narrow tiles, so that there are blocks enough and threads to share each one.
    constexpr int64_t kManyBlocks = 512;
    int64_t room = kThreadsInBlock * layout_.lanes;
    if (each > 16) room = std::clamp(points() / kManyBlocks, 8 * layout_.lanes, room);
    room /= spend(heaviest, along, room);
    spend(heaviest, axes, room);
    task_ = cut({});
  }

  /// From a few threads for each row, through a warp, to the whole block: about four vectors each.
  void share_rows(const Dim& row) {
    const int64_t vectors = (row.is_constant() ? row.value() : 8 * estimate(row)) / layout_.lanes;
    layout_.along =
        std::bit_ceil<std::uint64_t>(std::clamp<int64_t>((vectors + 3) / 4, 4, kThreadsInBlock));
    keeps_rows_apart_ = true;
  }

  /// Loads a row once, if several stages read it in place.
  void keep_rows() {
    for (const loop::Buffer& argument : dag_.arguments) {
      std::vector<te::Tensor> readers;
      const te::Tensor source(std::dynamic_pointer_cast<const te::Formula>(argument));
      std::vector<int64_t> sizes;
      for (const Stage& stage : dag_.stages) {
        if (!is_used(stage) || !nest_of(loops_of(stage)).reads_from(argument)) continue;
        if (auto own = sizes_in_place(stage, argument); own && (readers.empty() || *own == sizes)) {
          sizes = *std::move(own);
          readers.push_back(stage.tensor);
        }
      }
      if (readers.size() < 2) continue;
      const te::Tensor rows = schedule_.cache_read(source, readers);
      Tile own;
      for (const Symbol& axis : rows->axes) own.emplace(axis, sizes[own.size()]);
      attach(rows);
      spread(schedule_[rows], own, rows->axes.back());
    }
  }

  /// A tile's size along each axis of `argument`, if `stage` reads each element just once.
  std::optional<std::vector<int64_t>> sizes_in_place(const Stage& stage,
                                                     const loop::Buffer& argument) {
    const te::Nest& nest = nest_of(loops_of(stage));
    std::vector<Dim> indices =
        std::ranges::find(nest.reads, argument, &loop::Load::buffer)->indices;
    const auto is_elsewhere = [&](const loop::Load& read) {
      return read.buffer == argument && read.indices != indices;
    };
    if (std::ranges::any_of(nest.reads, is_elsewhere)) return std::nullopt;
    std::vector<int64_t> sizes;
    for (const Dim& index : indices) {
      const int i = shared_as(stage, as_symbol(index));
      sizes.push_back(i < 0 ? kMaxDim : sizes_[i]);
    }
    std::vector<Dim> axes = as_indices(nest.axes);
    axes.insert(axes.end(), nest.reduction.axes.begin(), nest.reduction.axes.end());
    std::erase(indices, 0);
    const bool in_place = indices == axes && argument->type.size() == evaluations(stage);
    return in_place ? std::optional(sizes) : std::nullopt;
  }

  /// What is contiguous across the result's rows goes through a square of shared memory. With one
  /// more element in each of its rows, neither the reads nor the writes meet in a bank.
  void transpose(const Stage& stage, const Run& along, const Run& across) {
    constexpr int64_t kSide = 32;
    layout_.lanes = 1;
    const int64_t spanned = spend(stage, along, kSide) * spend(stage, across, kSide);
    spend(stage, stage.tensor->axes, kSide * kSide / spanned);
    task_ = cut({});

    te::Nest& nest = nest_of(loops_of(stage));
    bool has_guards = false;
    visit(nest.body,
          [&](const loop::Expr& e) { has_guards |= e.as<loop::Choose>() || e.as<loop::Let>(); });
    if (has_guards || shared_as(stage, along.back()) < 0 || shared_as(stage, across.back()) < 0)
      return;
    nest.set_body(rewrite(nest.body, [&](const loop::Expr& expr) {
      if (!expr.as<loop::Load>() ||
          contiguous_axis(expr, {across.back(), along.back()}) != across.back())
        return expr;
      const te::Tensor square = te::formula("square", nest.axes, expr);
      te::Stage& copy = add_stage(schedule_, te::Nest(square), &loops_of(stage));
      nest_of(copy).row_padding = 1;
      attach(square);
      spread(copy, tile_of(stage), across.back());
      return loop::load(square, as_indices(nest.axes));
    }));
  }

  // ---- With matmuls ----

  /// A tile is one block of the matmuls where they share their columns, and else whole rows.
  void tile_matmuls(const std::vector<const Stage*>& matmuls) {
    const Gpu& gpu = target_.gpu.value();
    const Stage& first = *matmuls.front();
    const int rows = shared_as(first, first.matmul->rows);
    const int columns = shared_as(first, first.matmul->columns);
    const auto fits = [&](const Stage* stage) {
      return shared_as(*stage, stage->matmul->columns) == columns;
    };
    const bool shares_columns = columns >= 0 && std::ranges::all_of(matmuls, fits);
    Dim longest = 1;
    for (const Stage* stage : matmuls) {
      if (estimate(stage->matmul->columns.extent()) > estimate(longest))
        longest = stage->matmul->columns.extent();
      const int own = shared_as(*stage, stage->matmul->columns);
      if (own >= 0 && own != rows) sizes_[own] = kMaxDim + 1;
    }
    const int64_t row_bytes =
        shares_columns ? 0 : estimate(longest) * size_of(first.tensor->type.dtype);
    const BlockShape common = choose_block(first, row_bytes, gpu);
    if (rows >= 0) sizes_[rows] = common.rows;
    if (shares_columns) {
      sizes_[columns] = common.columns;
      layout_ = common.layout();
      keeps_rows_apart_ = true;
    } else {
      share_rows(longest);
    }
    task_ = cut({rows, shares_columns ? columns : -1});

    for (const Stage* stage : matmuls) {
      BlockShape block = choose_block(*stage, row_bytes, gpu);
      block.rows = common.rows;
      if (shares_columns) block.columns = common.columns;
      attach(schedule_block_matmul(schedule_, *stage, block, target_));
      if (!stage->output) schedule_.compute_inline(stage->tensor);
    }
  }

  ThreadLayout layout_;
  bool keeps_rows_apart_ = false;
  std::optional<Symbol> task_;
};

}  // namespace

void schedule_blocks(te::Schedule& schedule, const ComputeDag& dag,
                     const std::vector<SharedAxis>& shared, const Target& target) {
  BlockTiler(schedule, dag, shared, target).run();
}

}  // namespace cinter::lower
