#include "lower/cpu/matmul_schedule.h"

#include <algorithm>
#include <bit>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "base/rounding.h"
#include "lower/stage_schedule.h"

namespace cinter::lower {
namespace {

using cost::MatmulConfig;
using fusion::Matmul;

/// What an M block reads of the weights before it goes on: a panel, or one K block of it.
struct KRange {
  Dim length;
  Dim place;  ///< Of the current iteration.
};

/// The axes of the sum, without those that run through the terms of one instruction.
std::vector<Symbol> k_axes(const te::Stage& loops, const Matmul& matmul) {
  std::vector<Symbol> axes = nest_of(loops).reduction.axes;
  axes.erase(axes.end() - matmul.kernel.instruction_axes(), axes.end());
  return axes;
}

/// Each register tile of an M block fetches its share of the next range of weights, so that this
/// arrives at an even pace. Where the block is one tile, the hardware follows its single stream
/// better, and the prefetches name just what it reads.
void prefetch_panels(te::Stage& loops, const Matmul& matmul, const Symbol& loop,
                     const KRange& k_range, const MatmulConfig& config) {
  const auto& [length, k] = k_range;
  const Dim rows = matmul.rows ? min(matmul.rows->extent(), config.block_rows) : 1;
  const Dim tiles = ceil_div(rows, config.rows);
  const Dim tile = matmul.rows ? floor_div(mod(*matmul.rows, config.block_rows), config.rows) : 0;
  const int64_t pitch = config.columns * matmul.kernel.k_step();  // The elements for each k.
  const Dim pace = ceil_div(pitch, tiles);
  const auto& [weights, indices] = matmul.panels;
  const Dim lead = config.panels_in_n_block * length * min(tiles - 1, 1);
  const Dim start = flatten(indices, weights->type.shape) + (lead - k) * pitch;
  // With an unknown number of tiles, there are as many fetches as two tiles need.
  const int64_t most = pace.is_constant() ? pace.value() : pitch / 2;
  const int64_t lines = divide_up(config.unroll * most * size_of(weights->type.dtype), kAlignment);
  for (int64_t line = 0; line < lines; ++line) {
    const Dim within = floor_div(line * config.unroll * pace, lines);
    loops.prefetch(loop, weights, start + (tile * length + k) * pace + within);
  }
}

/// Fetches the next register tile's rows of the left operand, where they lie end to end. Another
/// core may have written them.
void prefetch_rows(te::Stage& loops, const Matmul& matmul, const Symbol& loop,
                   const MatmulConfig& config) {
  const std::vector<Symbol> axes = k_axes(loops, matmul);
  if (axes.size() != 1) return;
  const Symbol& k = axes.front();
  const Symbol& rows = matmul.rows.value();
  const int64_t height = config.rows;
  const int64_t k_step = matmul.kernel.k_step();
  // Whole rows are one stream, whose fetching is spread over the N block. With K blocks outermost
  // only a part of each row is wanted, and each iteration fetches for a different row.
  const Dim panel = mod(floor_div(matmul.columns, config.columns), config.panels_in_n_block);
  const Dim streamed =
      floor_div(min(rows.extent(), height) * (panel * k.extent() + k), config.panels_in_n_block);
  const auto cycle = static_cast<int64_t>(std::bit_ceil<std::uint64_t>(height));
  for (const auto& [buffer, indices] : nest_of(loops).reads) {
    const Dim position = flatten(indices, buffer->type.shape);
    if (stride_in(position, rows) != k.extent() * k_step || stride_in(position, k) != Dim(k_step))
      continue;
    const int64_t line = kAlignment / (size_of(buffer->type.dtype) * k_step);
    const int64_t lines = divide_up(config.unroll * height, config.panels_in_n_block * line);
    for (int64_t i = 0; i < lines; ++i) {
      const Dim row = mod(floor_div(k, config.unroll) * lines + i, cycle);
      const Dim further = config.k_blocks_outermost ? row * k.extent() : streamed - k + i * line;
      loops.prefetch(loop, buffer, position + (height * k.extent() + further) * k_step);
    }
  }
}

}  // namespace

MatmulLoops schedule_matmul(te::Stage& loops, const Matmul& matmul, const MatmulConfig& config,
                            const Target& target) {
  const auto whole = [](const std::vector<Symbol>& run) {
    const Shape extents = extents_of(run);
    return KRange{product(extents), flatten(as_indices(run), extents)};
  };
  const std::vector<Symbol> axes = k_axes(loops, matmul);
  KRange k_range = whole(axes);
  KRange innermost;
  std::vector<Symbol> depth;
  for (Run run : access_pattern_of(loops, {}, target).runs) {
    std::erase_if(run, [&](const Symbol& axis) { return std::ranges::count(axes, axis) == 0; });
    if (run.empty()) continue;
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
    if (!matmul.kernel.loads_tiles()) loops.unroll(rows.inner);
  }
  Symbol lanes = columns.inner;
  if (config.panels > 1) {
    const te::Split panels = loops.split(lanes, config.columns);
    order.push_back(panels.outer);
    loops.unroll(panels.outer);
    lanes = panels.inner;
  }
  const std::size_t first_of_instruction = order.size();
  const std::vector<Symbol>& terms = nest_of(loops).reduction.axes;
  order.insert(order.end(), terms.end() - matmul.kernel.instruction_axes(), terms.end());
  order.push_back(lanes);
  loops.reorder(order).vectorize(lanes).cache_write(depth[first_in_registers]);
  if (const MmaInstruction* instruction = matmul.kernel.instruction) {
    // A view may leave the left operand's terms apart, as only lowering can tell.
    const Symbol& outermost = instruction->m > 1 ? depth.back() : order[first_of_instruction];
    nest_of(loops.tensorize(outermost, instruction->name)).tensorized->is_required = false;
  }

  if (config.prefetch) prefetch_panels(loops, matmul, depth.back(), k_range, config);
  if (matmul.rows && config.prefetch_rows) prefetch_rows(loops, matmul, depth.back(), config);
  return outer;
}

}  // namespace cinter::lower
