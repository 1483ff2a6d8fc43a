#include "lower/cpu/matmul_schedule.h"

#include <algorithm>
#include <bit>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "fusion/shared_axes.h"
#include "lower/stage_schedule.h"

namespace cinter::lower {
namespace {

using namespace fusion;

/// A task that copies panels grows only while this many are left, for threads to share evenly.
constexpr int64_t kFewestCopyingTasks = 16;
/// So many rows make a copy cheap.
constexpr int64_t kTallBlock = 512;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The size of parts that are about equal, as few as can be, and at most `most`.
int64_t evenly(int64_t whole, int64_t most) { return divide_up(whole, divide_up(whole, most)); }

bool is_narrow(const Matmul& matmul) {
  return provably_le(2 * matmul.columns.extent(), matmul.width);
}

/// As many rows as there are registers for, unless fewer leave a better tail.
int64_t tile_rows(const Dim& rows, const Matmul& matmul, const Target& target) {
  constexpr int64_t kTallest = 12;
  int64_t vectors = target.vector_registers / 8;
  // Each height of a tail is compiled, so only a known number of rows gets a tall, narrow tile.
  if (rows.is_constant() && is_narrow(matmul)) vectors /= 2;
  const int64_t most = std::min((target.vector_registers - vectors - 2) / vectors, kTallest);
  if (!rows.is_constant()) return most;
  // A tile with under eight accumulators waits on them, and takes as long as one with eight.
  const int64_t least = divide_up(8, vectors);
  const auto time = [&](int64_t tile) {
    const int64_t tail = rows.value() % tile;
    return 32 * (rows.value() - tail + (tail == 0 ? 0 : std::max(tail, least))) +
           (tile == most ? 0 : rows.value());
  };
  return time(most - 1) < time(most) ? most - 1 : most;
}

/// A row or two wait on memory, and leave most registers idle. They then read several panels at
/// once, which keeps more misses in flight.
int64_t tile_panels(const Dim& rows, const Matmul& matmul) {
  constexpr int64_t kMostStreams = 4;
  // Enough tasks must be left for threads to share evenly.
  constexpr int64_t kFewestTasks = 8;
  for (int64_t panels = kMostStreams; panels > 1; panels /= 2) {
    if (provably_le(rows * panels, kMostStreams) &&
        provably_le(kFewestTasks * panels * matmul.width, matmul.columns.extent()))
      return panels;
  }
  return 1;
}

/// A core that runs two threads has few slots to spare for a loop's own instructions, and for
/// prefetches that name a line twice. Unrolling saves those, but takes time to compile. LLVM then
/// spills unless the tile is wide, and its terms are fused multiply-adds.
int64_t k_unroll_factor(const Stage& stage, const Target& target) {
  constexpr int64_t kWorthwhile = 1 << 18;
  const bool pays = target.has_fma && is_float(stage.tensor->type.dtype) &&
                    !is_narrow(stage.matmul.value()) && estimate(evaluations(stage)) >= kWorthwhile;
  return pays ? 64 / target.vector_registers : 1;
}

/// Where panels are copied, a task is as tall and then as wide as leaves enough of them. A panel is
/// then seldom copied twice, and the rows, which are read for each task, seldom leave the caches.
int64_t size_copying_tasks(const Stage& stage, int64_t panel_bytes, const Target& target,
                           MatmulConfig& config) {
  constexpr int64_t kMostPanelsInNBlock = 4;
  const int64_t rows = std::max<int64_t>(estimate(stage.matmul->rows.value().extent()), 1);
  const int64_t panels = estimate(stage.tensor->type.size()) / rows / config.columns;
  const int64_t block = panels < kFewestCopyingTasks ? kTallBlock : 2 * kTallBlock;
  const auto suits = [&](int64_t panels_in_n_block) {
    return provably_le(panels_in_n_block * config.columns, stage.matmul->columns.extent()) &&
           panels_in_n_block * panel_bytes <= target.l2_bytes / 2 &&
           panels / panels_in_n_block * divide_up(rows, block) >= kFewestCopyingTasks;
  };
  while (config.panels_in_n_block < kMostPanelsInNBlock && suits(2 * config.panels_in_n_block))
    config.panels_in_n_block *= 2;
  return block;
}

/// What a block of rows reads of the weights before it goes on: a panel, or a slab of one.
struct KRange {
  Dim terms;
  Dim place;  ///< Of the current term.
};

/// The tiles of a block take turns over the next stretch, so that it arrives at an even pace.
/// A lone tile reads one stream, which the hardware follows better, and names just what it reads.
void prefetch_panels(te::Stage& loops, const Matmul& matmul, const Symbol& loop,
                     const KRange& k_range, const MatmulConfig& config) {
  const auto& [terms, k] = k_range;
  const Dim rows = matmul.rows ? min(matmul.rows->extent(), config.block_rows) : 1;
  const Dim tiles = ceil_div(rows, config.rows);
  const Dim tile = matmul.rows ? floor_div(mod(*matmul.rows, config.block_rows), config.rows) : 0;
  const Dim pace = ceil_div(config.columns, tiles);
  const auto& [weights, indices] = matmul.panels;
  const Dim lead = config.panels_in_n_block * terms * min(tiles - 1, 1);
  const Dim start = flatten(indices, weights->type.shape) + (lead - k) * config.columns;
  // With an unknown number of tiles, there are as many fetches as two tiles need.
  const int64_t most = pace.is_constant() ? pace.value() : config.columns / 2;
  const int64_t lines = divide_up(config.unroll * most * size_of(weights->type.dtype), kAlignment);
  for (int64_t line = 0; line < lines; ++line) {
    const Dim within = floor_div(line * config.unroll * pace, lines);
    loops.prefetch(loop, weights, start + (tile * terms + k) * pace + within);
  }
}

/// Fetches the next tile's rows of the left operand, where they lie end to end.
/// Another core may have written them.
void prefetch_rows(te::Stage& loops, const Matmul& matmul, const Symbol& loop,
                   const MatmulConfig& config) {
  const std::vector<Symbol>& axes = loops.nest().reduction.axes;
  if (axes.size() != 1) return;
  const Symbol& k = axes.front();
  const Symbol& rows = matmul.rows.value();
  const int64_t height = config.rows;
  // Whole rows are one stream, which lasts for a sweep. The parts that meet a slab take turns.
  const Dim panel = mod(floor_div(matmul.columns, config.columns), config.panels_in_n_block);
  const Dim streamed =
      floor_div(min(rows.extent(), height) * (panel * k.extent() + k), config.panels_in_n_block);
  const auto takers = static_cast<int64_t>(std::bit_ceil<std::uint64_t>(height));
  for (const auto& [buffer, indices] : loops.nest().reads) {
    const Dim position = flatten(indices, buffer->type.shape);
    if (stride_in(position, rows) != k.extent() || stride_in(position, k) != Dim(1)) continue;
    const int64_t line = kAlignment / size_of(buffer->type.dtype);
    const int64_t lines = divide_up(config.unroll * height, config.panels_in_n_block * line);
    for (int64_t i = 0; i < lines; ++i) {
      const Dim taker = mod(floor_div(k, config.unroll) * lines + i, takers);
      const Dim further = config.k_blocks_outermost ? taker * k.extent() : streamed - k + i * line;
      loops.prefetch(loop, buffer, position + height * k.extent() + further);
    }
  }
}

}  // namespace

MatmulConfig configure_matmul(const Stage& stage, const Target& target, const Choices& choices,
                              int64_t row_bytes, int64_t batches) {
  const Matmul& matmul = stage.matmul.value();
  const DType dtype = stage.tensor->type.dtype;
  const Dim rows = matmul.rows ? matmul.rows->extent() : 1;
  MatmulConfig config{.rows = tile_rows(rows, matmul, target), .columns = matmul.width};
  if (choices.tile_rows > 0) config.rows = choices.tile_rows;

  const Shape depth = extents_of(stage.tensor->reduction.value().axes);
  const int64_t line_bytes = std::max<int64_t>(estimate(depth.back()), 1) * size_of(dtype);
  const int64_t weight_bytes = estimate(matmul.panels.buffer->type.bytes());
  const int64_t panel_bytes =
      estimate(product(depth)) * config.columns * size_of(matmul.panels.buffer->type.dtype);
  int64_t block = 0;
  if (row_bytes > 0) {
    // Enough rows to pay for packing, not far more than stay cached, and blocks for all threads.
    block = std::clamp<int64_t>(2 * target.l2_bytes / row_bytes, 48, 132);
    // With nothing to pack, a few rows keep small weights in the first cache, and long rows in the
    // second.
    const bool fewer_fit = weight_bytes <= target.l1_bytes || row_bytes * block > target.l2_bytes;
    if (matmul.is_prepacked && fewer_fit) block = 24;
    if (rows.is_constant())
      block = std::min(block, std::max<int64_t>(rows.value() * batches / 4, 12));
  } else if (!matmul.is_prepacked) {
    block = size_copying_tasks(stage, panel_bytes, target, config);
  } else if (weight_bytes <= target.l2_bytes / 4) {
    // All the weights stay cached, so the result may as well be written in order.
    block = config.rows;
  } else {
    block = std::clamp<int64_t>(target.l2_bytes / 2 / line_bytes, 144, 512);
    config.prefetch = !provably_le(rows, config.rows);
    config.panels = tile_panels(rows, matmul);
    // A few panels that don't pair off would leave a thread idle, so rows are shared out too.
    const int64_t columns = estimate(matmul.columns.extent());
    if (columns < 8 * config.columns && columns % (2 * config.columns) != 0 &&
        provably_le(4 * config.rows, rows))
      block = std::min(block, divide_up(estimate(rows), 2));
    config.k_blocks_outermost =
        config.prefetch && is_static(depth) && panel_bytes > target.l2_bytes / 2;
  }
  // A tile that waits on memory has slots enough.
  if (config.panels == 1) config.unroll = k_unroll_factor(stage, target);
  // Threads then keep the rows that they had in the kernel before, and share only the weights.
  config.rows_first = row_bytes == 0 && matmul.is_prepacked && matmul.rows &&
                      stage.tensor->axes.size() > 2 &&
                      weight_bytes < estimate(stage.tensor->type.bytes());
  if (config.rows_first) block = std::min(block, divide_up(estimate(rows), 4));
  // Long rows would push those in use out of the first cache, and the hardware follows them anyway.
  config.prefetch_rows = row_bytes == 0 && (config.k_blocks_outermost ||
                                            config.rows * line_bytes / config.panels_in_n_block <=
                                                target.l1_bytes / 2);
  if (choices.block_rows > 0) block = choices.block_rows;
  if (choices.prefetch != Choices::kAsPlanned && matmul.is_prepacked)
    config.prefetch = choices.prefetch == Choices::kOn;
  if (rows.is_constant() && rows != 0) block = evenly(rows.value(), block);
  config.block_rows = divide_up(block, config.rows) * config.rows;
  return config;
}

std::optional<TallTask> choose_tall_task(const std::vector<const Stage*>& matmuls,
                                         const MatmulConfig& first, const Target& target,
                                         int64_t batches) {
  Dim copied;
  for (const Stage* stage : matmuls) {
    if (!stage->matmul->is_prepacked) copied += stage->matmul->panels.buffer->type.bytes();
  }
  const Dim rows = matmuls.front()->matmul->rows.value().extent();
  if (!rows.is_constant() || copied == 0 || !provably_le(copied, 4 * target.l2_bytes * batches))
    return std::nullopt;
  const int64_t most = std::min(rows.value() * batches / kFewestCopyingTasks, kTallBlock);
  if (std::min(most, rows.value()) <= first.block_rows) return std::nullopt;
  const int64_t pass = 4 * first.rows;
  return TallTask{divide_up(evenly(rows.value(), most), pass) * pass, pass};
}

MatmulLoops schedule_matmul(te::Stage& loops, const Matmul& matmul, const MatmulConfig& config,
                            const Target& target) {
  const auto whole = [](const std::vector<Symbol>& axes) {
    const Shape extents = extents_of(axes);
    return KRange{product(extents), flatten(as_indices(axes), extents)};
  };
  KRange k_range = whole(loops.nest().reduction.axes);
  KRange innermost;
  std::vector<Symbol> depth;
  for (const Run& run : access_pattern_of(loops, {}, target).runs) {
    if (std::ranges::count(loops.nest().reduction.axes, run.front()) == 0) continue;
    depth.push_back(fuse_run(loops, run));
    innermost = whole(run);
  }
  std::size_t first_in_registers = 0;
  if (range_of(depth.back().extent()).hi > config.k_block) {
    const Dim terms = depth.back().extent();
    const int64_t k_block =
        terms.is_constant() ? evenly(terms.value(), config.k_block) : config.k_block;
    const te::Split blocks = loops.split(depth.back(), k_block);
    if (config.k_blocks_outermost) k_range = {k_block, mod(innermost.place, k_block)};
    depth.back() = blocks.outer;
    depth.push_back(blocks.inner);
    first_in_registers = depth.size() - 1;
  }

  const te::Split unrolled = loops.split(depth.back(), config.unroll);
  depth.back() = unrolled.outer;
  loops.unroll(unrolled.inner);

  const te::Split columns = loops.split(matmul.columns, config.panels * config.columns);
  MatmulLoops outer{columns.outer, {}};
  std::vector<Symbol> order = {columns.outer};
  order.insert(order.end(), depth.begin(), depth.end());
  order.push_back(unrolled.inner);
  if (matmul.rows) {
    const te::Split rows = loops.split(*matmul.rows, config.rows);
    const bool is_sliced = config.k_blocks_outermost && first_in_registers > 0;
    order.insert(is_sliced ? order.end() - 2 : order.begin() + 1, rows.outer);
    outer.tiles = rows.outer;
    order.push_back(rows.inner);
    loops.unroll(rows.inner);
  }
  Symbol lanes = columns.inner;
  if (config.panels > 1) {
    const te::Split panels = loops.split(lanes, config.columns);
    order.push_back(panels.outer);
    loops.unroll(panels.outer);
    lanes = panels.inner;
  }
  order.push_back(lanes);
  loops.reorder(order).vectorize(lanes).cache_write(depth[first_in_registers]);

  if (config.prefetch) prefetch_panels(loops, matmul, depth.back(), k_range, config);
  if (matmul.rows && config.prefetch_rows) prefetch_rows(loops, matmul, depth.back(), config);
  return outer;
}

}  // namespace cinter::lower
