#include "lower/product_schedule.h"

#include <algorithm>
#include <bit>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "lower/sharing.h"
#include "lower/step_schedule.h"

namespace cinter::lower {
namespace {

/// A task that copies panels grows only while this many are left, for threads to share evenly.
constexpr int64_t kFewestCopyingTasks = 16;
/// So many rows make a copy cheap.
constexpr int64_t kTallBlock = 512;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The size of parts that are about equal, as few as can be, and at most `most`.
int64_t evenly(int64_t whole, int64_t most) { return divide_up(whole, divide_up(whole, most)); }

bool is_narrow(const Product& product) {
  return provably_le(2 * product.columns.extent(), product.width);
}

/// As many rows as there are registers for, unless fewer leave a better tail.
int64_t tile_rows(const Dim& rows, const Product& product, const Target& target) {
  constexpr int64_t kTallest = 12;
  int64_t vectors = target.vector_registers / 8;
  // Each height of a tail is compiled, so only a known number of rows gets a tall, narrow tile.
  if (rows.is_constant() && is_narrow(product)) vectors /= 2;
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
int64_t tile_panels(const Dim& rows, const Product& product) {
  constexpr int64_t kMostStreams = 4;
  // Enough tasks must be left for threads to share evenly.
  constexpr int64_t kFewestTasks = 8;
  for (int64_t panels = kMostStreams; panels > 1; panels /= 2) {
    if (provably_le(rows * panels, kMostStreams) &&
        provably_le(kFewestTasks * panels * product.width, product.columns.extent()))
      return panels;
  }
  return 1;
}

/// A core that runs two threads has few slots to spare for a loop's own instructions, and for
/// prefetches that name a line twice. Unrolling saves those, but takes time to compile. LLVM then
/// spills unless the tile is wide, and its terms are fused multiply-adds.
int64_t terms_in_a_turn(const Step& step, const Target& target) {
  constexpr int64_t kWorthwhile = 1 << 18;
  const bool pays = target.has_fma && is_float(step.tensor->type.dtype) &&
                    !is_narrow(step.product.value()) && estimate(evaluations(step)) >= kWorthwhile;
  return pays ? 64 / target.vector_registers : 1;
}

/// Where panels are copied, a task is as tall and then as wide as leaves enough of them. A panel is
/// then seldom copied twice, and the rows, which are read for each task, seldom leave the caches.
int64_t size_copying_tasks(const Step& step, int64_t panel_bytes, const Target& target,
                           ProductParameters& chosen) {
  constexpr int64_t kWidestSweep = 4;
  const int64_t rows = std::max<int64_t>(estimate(step.product->rows.value().extent()), 1);
  const int64_t panels = estimate(step.tensor->type.size()) / rows / chosen.columns;
  const int64_t block = panels < kFewestCopyingTasks ? kTallBlock : 2 * kTallBlock;
  const auto suits = [&](int64_t sweep) {
    return provably_le(sweep * chosen.columns, step.product->columns.extent()) &&
           sweep * panel_bytes <= target.l2_bytes / 2 &&
           panels / sweep * divide_up(rows, block) >= kFewestCopyingTasks;
  };
  while (chosen.sweep < kWidestSweep && suits(2 * chosen.sweep)) chosen.sweep *= 2;
  return block;
}

/// What a block of rows reads of the weights before it goes on: a panel, or a slab of one.
struct Stretch {
  Dim terms;
  Dim place;  ///< Of the current term.
};

/// The tiles of a block take turns over the next stretch, so that it arrives at an even pace.
/// A lone tile reads one stream, which the hardware follows better, and names just what it reads.
void prefetch_panels(te::Stage& stage, const Product& product, const Symbol& loop,
                     const Stretch& stretch, const ProductParameters& parameters) {
  const auto& [terms, k] = stretch;
  const Dim rows = product.rows ? min(product.rows->extent(), parameters.block_rows) : 1;
  const Dim tiles = ceil_div(rows, parameters.rows);
  const Dim tile =
      product.rows ? floor_div(mod(*product.rows, parameters.block_rows), parameters.rows) : 0;
  const Dim pace = ceil_div(parameters.columns, tiles);
  const auto& [weights, indices] = product.panels;
  const Dim lead = parameters.sweep * terms * min(tiles - 1, 1);
  const Dim start = te::flatten(indices, weights->type.shape) + (lead - k) * parameters.columns;
  // With an unknown number of tiles, there are as many fetches as two tiles need.
  const int64_t most = pace.is_constant() ? pace.value() : parameters.columns / 2;
  const int64_t lines =
      divide_up(parameters.unroll * most * size_of(weights->type.dtype), kAlignment);
  for (int64_t line = 0; line < lines; ++line) {
    const Dim within = floor_div(line * parameters.unroll * pace, lines);
    stage.prefetch(loop, weights, start + (tile * terms + k) * pace + within);
  }
}

/// Fetches the next tile's rows of the left operand, where they lie end to end.
/// Another core may have written them.
void prefetch_rows(te::Stage& stage, const Product& product, const Symbol& loop,
                   const ProductParameters& parameters) {
  const std::vector<Symbol>& axes = stage.nest().reduction.axes;
  if (axes.size() != 1) return;
  const Symbol& k = axes.front();
  const Symbol& rows = product.rows.value();
  const int64_t height = parameters.rows;
  // Whole rows are one stream, which lasts for a sweep. The parts that meet a slab take turns.
  const Dim panel = mod(floor_div(product.columns, parameters.columns), parameters.sweep);
  const Dim streamed =
      floor_div(min(rows.extent(), height) * (panel * k.extent() + k), parameters.sweep);
  const auto takers = static_cast<int64_t>(std::bit_ceil<std::uint64_t>(height));
  for (const auto& [buffer, indices] : stage.nest().reads) {
    const Dim position = te::flatten(indices, buffer->type.shape);
    if (stride_in(position, rows) != k.extent() || stride_in(position, k) != Dim(1)) continue;
    const int64_t line = kAlignment / size_of(buffer->type.dtype);
    const int64_t lines = divide_up(parameters.unroll * height, parameters.sweep * line);
    for (int64_t i = 0; i < lines; ++i) {
      const Dim taker = mod(floor_div(k, parameters.unroll) * lines + i, takers);
      const Dim further = parameters.by_slabs ? taker * k.extent() : streamed - k + i * line;
      stage.prefetch(loop, buffer, position + height * k.extent() + further);
    }
  }
}

}  // namespace

ProductParameters choose_parameters(const Step& step, const Target& target, const Choices& choices,
                                    int64_t row_bytes, int64_t batches) {
  const Product& product = step.product.value();
  const DType dtype = step.tensor->type.dtype;
  const Dim rows = product.rows ? product.rows->extent() : 1;
  ProductParameters chosen{.rows = tile_rows(rows, product, target), .columns = product.width};
  if (choices.tile_rows > 0) chosen.rows = choices.tile_rows;

  const Shape depth = te::extents_of(step.tensor->reduction.value().axes);
  const int64_t line_bytes = std::max<int64_t>(estimate(depth.back()), 1) * size_of(dtype);
  const int64_t weight_bytes = estimate(product.panels.buffer->type.bytes());
  const int64_t panel_bytes = estimate(cinter::product(depth)) * chosen.columns *
                              size_of(product.panels.buffer->type.dtype);
  int64_t block = 0;
  if (row_bytes > 0) {
    // Enough rows to pay for packing, not far more than stay cached, and blocks for all threads.
    block = std::clamp<int64_t>(2 * target.l2_bytes / row_bytes, 48, 132);
    // With nothing to pack, a few rows keep small weights in the first cache, and long rows in the
    // second.
    const bool fewer_fit = weight_bytes <= target.l1_bytes || row_bytes * block > target.l2_bytes;
    if (product.is_prepacked && fewer_fit) block = 24;
    if (rows.is_constant())
      block = std::min(block, std::max<int64_t>(rows.value() * batches / 4, 12));
  } else if (!product.is_prepacked) {
    block = size_copying_tasks(step, panel_bytes, target, chosen);
  } else if (weight_bytes <= target.l2_bytes / 4) {
    // All the weights stay cached, so the result may as well be written in order.
    block = chosen.rows;
  } else {
    block = std::clamp<int64_t>(target.l2_bytes / 2 / line_bytes, 144, 512);
    chosen.prefetch = !provably_le(rows, chosen.rows);
    chosen.panels = tile_panels(rows, product);
    // A few panels that don't pair off would leave a thread idle, so rows are shared out too.
    const int64_t columns = estimate(product.columns.extent());
    if (columns < 8 * chosen.columns && columns % (2 * chosen.columns) != 0 &&
        provably_le(4 * chosen.rows, rows))
      block = std::min(block, divide_up(estimate(rows), 2));
    chosen.by_slabs = chosen.prefetch && is_static(depth) && panel_bytes > target.l2_bytes / 2;
  }
  // A tile that waits on memory has slots enough.
  if (chosen.panels == 1) chosen.unroll = terms_in_a_turn(step, target);
  // Threads then keep the rows that they had in the kernel before, and share only the weights.
  chosen.rows_first = row_bytes == 0 && product.is_prepacked && product.rows &&
                      step.tensor->axes.size() > 2 &&
                      weight_bytes < estimate(step.tensor->type.bytes());
  if (chosen.rows_first) block = std::min(block, divide_up(estimate(rows), 4));
  // Long rows would push those in use out of the first cache, and the hardware follows them anyway.
  chosen.prefetch_rows =
      row_bytes == 0 &&
      (chosen.by_slabs || chosen.rows * line_bytes / chosen.sweep <= target.l1_bytes / 2);
  if (choices.block_rows > 0) block = choices.block_rows;
  if (choices.prefetch != Choices::kAsPlanned && product.is_prepacked)
    chosen.prefetch = choices.prefetch == Choices::kOn;
  if (rows.is_constant() && rows != 0) block = evenly(rows.value(), block);
  chosen.block_rows = divide_up(block, chosen.rows) * chosen.rows;
  return chosen;
}

std::optional<TallTask> choose_tall_task(const std::vector<const Step*>& products,
                                         const ProductParameters& first, const Target& target,
                                         int64_t batches) {
  Dim copied;
  for (const Step* step : products) {
    if (!step->product->is_prepacked) copied += step->product->panels.buffer->type.bytes();
  }
  const Dim rows = products.front()->product->rows.value().extent();
  if (!rows.is_constant() || copied == 0 || !provably_le(copied, 4 * target.l2_bytes * batches))
    return std::nullopt;
  const int64_t most = std::min(rows.value() * batches / kFewestCopyingTasks, kTallBlock);
  if (std::min(most, rows.value()) <= first.block_rows) return std::nullopt;
  const int64_t pass = 4 * first.rows;
  return TallTask{divide_up(evenly(rows.value(), most), pass) * pass, pass};
}

ProductLoops schedule_product(te::Stage& stage, const Product& product,
                              const ProductParameters& parameters, const Target& target) {
  const auto whole = [](const std::vector<Symbol>& axes) {
    const Shape extents = te::extents_of(axes);
    return Stretch{cinter::product(extents), te::flatten(te::as_indices(axes), extents)};
  };
  Stretch stretch = whole(stage.nest().reduction.axes);
  Stretch innermost;
  std::vector<Symbol> depth;
  for (const Run& run : grain_of(stage, {}, target).runs) {
    if (std::ranges::count(stage.nest().reduction.axes, run.front()) == 0) continue;
    depth.push_back(fuse_run(stage, run));
    innermost = whole(run);
  }
  std::size_t first_in_registers = 0;
  if (range_of(depth.back().extent()).hi > parameters.depth) {
    const Dim terms = depth.back().extent();
    const int64_t slab =
        terms.is_constant() ? evenly(terms.value(), parameters.depth) : parameters.depth;
    const te::Split blocks = stage.split(depth.back(), slab);
    if (parameters.by_slabs) stretch = {slab, mod(innermost.place, slab)};
    depth.back() = blocks.outer;
    depth.push_back(blocks.inner);
    first_in_registers = depth.size() - 1;
  }

  const te::Split turns = stage.split(depth.back(), parameters.unroll);
  depth.back() = turns.outer;
  stage.unroll(turns.inner);

  const te::Split columns = stage.split(product.columns, parameters.panels * parameters.columns);
  ProductLoops loops{columns.outer, {}};
  std::vector<Symbol> order = {columns.outer};
  order.insert(order.end(), depth.begin(), depth.end());
  order.push_back(turns.inner);
  if (product.rows) {
    const te::Split rows = stage.split(*product.rows, parameters.rows);
    const bool is_sliced = parameters.by_slabs && first_in_registers > 0;
    order.insert(is_sliced ? order.end() - 2 : order.begin() + 1, rows.outer);
    loops.tiles = rows.outer;
    order.push_back(rows.inner);
    stage.unroll(rows.inner);
  }
  Symbol lanes = columns.inner;
  if (parameters.panels > 1) {
    const te::Split panels = stage.split(lanes, parameters.columns);
    order.push_back(panels.outer);
    stage.unroll(panels.outer);
    lanes = panels.inner;
  }
  order.push_back(lanes);
  stage.reorder(order).vectorize(lanes).cache_write(depth[first_in_registers]);

  if (parameters.prefetch) prefetch_panels(stage, product, depth.back(), stretch, parameters);
  if (product.rows && parameters.prefetch_rows)
    prefetch_rows(stage, product, depth.back(), parameters);
  return loops;
}

}  // namespace cinter::lower
