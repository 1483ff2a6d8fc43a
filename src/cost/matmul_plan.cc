#include "cost/matmul_plan.h"

#include <algorithm>
#include <numeric>

#include "base/dim_bounds.h"
#include "base/rounding.h"
#include "cost/access_pattern.h"

namespace cinter::cost {
namespace {

using namespace fusion;

/// A task that packs its own panels grows only while this many are left, for threads to share
/// evenly.
int64_t fewest_copying_tasks(const Target& target) { return int64_t{8} * target.cores; }

/// Across a register tile.
int64_t vectors_of(const Stage& stage, const Target& target) {
  const Matmul& matmul = stage.matmul.value();
  const int64_t columns = std::min(range_of(matmul.columns.extent()).hi, matmul.kernel.width);
  return std::clamp<int64_t>(divide_up(columns, target.lanes(stage.tensor->type.dtype)), 1,
                             target.vector_registers / 8);
}

/// As many rows as there are registers for, unless fewer leave a better tail.
int64_t tile_rows(const Dim& rows, const Stage& stage, const Target& target) {
  const Matmul& matmul = stage.matmul.value();
  if (matmul.kernel.loads_tiles()) return int64_t{2} * matmul.kernel.instruction->m;
  const int64_t vectors =
      matmul.kernel.takes_rows() ? target.vector_registers / 8 : vectors_of(stage, target);
  // Each height of a tail is compiled, so an open number of rows gets a shorter tile.
  const int64_t tallest = rows.is_constant() ? 12 : 8;
  const int64_t most = std::min((target.vector_registers - vectors - 2) / vectors, tallest);
  if (!rows.is_constant() || matmul.kernel.takes_rows()) return most;
  // Eight accumulators hide an FMA's latency, so a tile with fewer takes as long as one with eight.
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
int64_t tile_panels(const Dim& rows, const Matmul& matmul, const Target& target) {
  constexpr int64_t kMostStreams = 4;  // On 4096x4096, one took 7% longer.
  // Enough tasks must be left for threads to share evenly.
  const int64_t fewest_tasks = int64_t{4} * target.cores;
  for (int64_t panels = kMostStreams; panels > 1; panels /= 2) {
    if (provably_le(rows * panels, kMostStreams) &&
        provably_le(fewest_tasks * panels * matmul.kernel.width, matmul.columns.extent()))
      return panels;
  }
  return 1;
}

/// Unrolling K saves the loop's own instructions and repeated prefetches of one line, which matters
/// where two hardware threads share a core's issue slots. It takes time to compile, and LLVM spills
/// unless the tile is wide and its terms are FMAs.
int64_t k_unroll_factor(const Stage& stage, const Target& target) {
  constexpr int64_t kWorthwhile = 1 << 18;
  const bool pays = target.has_fma && is_float(stage.tensor->type.dtype) &&
                    2 * vectors_of(stage, target) > target.vector_registers / 8 &&
                    estimate(evaluations(stage)) >= kWorthwhile;
  return pays ? 64 / target.vector_registers : 1;
}

/// Where a kernel packs its own panels, a task is as tall and then as wide as leaves enough tasks.
/// A panel is then seldom packed twice, and the rows, which are read for each task, seldom leave
/// the caches.
int64_t size_copying_tasks(const Stage& stage, int64_t panel_bytes, const Target& target,
                           MatmulConfig& config) {
  constexpr int64_t kMostPanelsInNBlock = 4;
  const int64_t rows = std::max<int64_t>(estimate(stage.matmul->rows.value().extent()), 1);
  const int64_t panels = estimate(stage.tensor->type.size()) / rows / config.columns;
  const int64_t block = panels < fewest_copying_tasks(target) ? kTallBlock : 2 * kTallBlock;
  const auto suits = [&](int64_t panels_in_n_block) {
    return provably_le(panels_in_n_block * config.columns, stage.matmul->columns.extent()) &&
           panels_in_n_block * panel_bytes <= target.l2_bytes / 2 &&
           panels / panels_in_n_block * divide_up(rows, block) >= fewest_copying_tasks(target);
  };
  while (config.panels_in_n_block < kMostPanelsInNBlock && suits(2 * config.panels_in_n_block))
    config.panels_in_n_block *= 2;
  // With fewer panels than threads, several pack the same one, each for its share of the rows.
  const int64_t sharers = divide_up(target.cores, std::max<int64_t>(panels, 1));
  return stage.matmul->rows->extent().is_constant()
             ? std::min(block, std::max(divide_up(rows, sharers), 2 * config.rows))
             : block;
}

/// Takes those of the tuned `choices` that this kind of matmul has.
void override_with(const Choices& choices, const Matmul& matmul, bool has_epilogue,
                   MatmulConfig& config) {
  const auto number = [](int64_t choice, int64_t& value) { value = choice > 0 ? choice : value; };
  const auto flag = [](int64_t choice, bool& value) {
    if (choice != Choices::kAsPlanned) value = choice == Choices::kOn;
  };
  if (matmul.is_prepacked) flag(choices.prefetch, config.prefetch);
  if (!matmul.kernel.takes_rows()) number(choices.unroll, config.unroll);
  if (!has_epilogue) return;
  flag(choices.prefetch_rows, config.prefetch_rows);
  if (matmul.rows) flag(choices.rows_first, config.rows_first);
  if (!matmul.is_prepacked) return number(choices.block_panels, config.panels_in_n_block);
  if (matmul.kernel.takes_rows()) return;
  if (matmul.rows) flag(choices.k_blocks_outermost, config.k_blocks_outermost);
  // Each of several panels takes a register tile's registers.
  if (!matmul.rows || provably_le(matmul.rows->extent(), 4))
    number(choices.tile_panels, config.panels);
}

/// `row_bytes` is what a row takes in scratch where a task takes whole rows, and else 0. `batches`
/// counts the matrices.
MatmulConfig configure_matmul(const Stage& stage, const Target& target, const Choices& choices,
                              int64_t row_bytes, int64_t batches) {
  const Matmul& matmul = stage.matmul.value();
  const DType dtype = stage.tensor->type.dtype;
  const Dim rows = matmul.rows ? matmul.rows->extent() : 1;
  MatmulConfig config{.rows = tile_rows(rows, stage, target), .columns = matmul.kernel.width};
  if (choices.tile_rows > 0) config.rows = choices.tile_rows;

  // K is counted in iterations, each of which adds the terms of one instruction.
  const Microkernel& kernel = matmul.kernel;
  config.k_block /= kernel.k_step() / kernel.k_pack();
  Shape depth = extents_of(stage.tensor->reduction.value().axes);
  depth.resize(depth.size() - kernel.instruction_axes());
  const int64_t line_bytes = std::max<int64_t>(estimate(depth.back()), 1) * kernel.k_step() *
                             size_of(kernel.instruction ? kernel.instruction->a : dtype);
  // A GPU's matmul has no panels, and is only planned so that its fusion can be priced.
  const Type right = matmul.panels.buffer ? matmul.panels.buffer->type
                                          : Type{dtype, {depth_of(stage), matmul.columns.extent()}};
  const int64_t weight_bytes = estimate(right.bytes());
  const int64_t panel_bytes =
      estimate(product(depth)) * config.columns * kernel.k_step() * size_of(right.dtype);
  int64_t block = 0;
  if (row_bytes > 0) {
    // Enough rows to pay for packing, not far more than stay cached, and blocks for all threads.
    block = std::clamp<int64_t>(2 * target.l2_bytes / row_bytes, 48, 132);
    // With nothing to pack, a few rows keep small weights in the first cache, and long rows in the
    // second.
    const bool fewer_fit = weight_bytes <= target.l1_bytes || row_bytes * block > target.l2_bytes;
    if (matmul.is_prepacked && fewer_fit) block = 24;
    if (rows.is_constant())
      block = std::min(block, std::max<int64_t>(rows.value() * batches / (2 * target.cores), 12));
  } else if (!matmul.is_prepacked) {
    block = size_copying_tasks(stage, panel_bytes, target, config);
  } else if (weight_bytes <= target.l2_bytes / 4) {
    // All the weights stay cached, so the result may as well be written in order.
    block = config.rows;
  } else {
    block = std::clamp<int64_t>(target.l2_bytes / 2 / line_bytes, 144, 512);
    config.prefetch = !provably_le(rows, config.rows);
    if (!kernel.takes_rows()) config.panels = tile_panels(rows, matmul, target);
    // A few panels that don't go round evenly would leave a thread idle, so rows are shared out
    // too.
    const int64_t columns = estimate(matmul.columns.extent());
    const int64_t round = target.cores * config.columns;
    if (columns < 4 * round && columns % round != 0 && provably_le(4 * config.rows, rows))
      block = std::min(block, divide_up(estimate(rows), target.cores));
    config.k_blocks_outermost =
        config.prefetch && is_static(depth) && panel_bytes > target.l2_bytes / 2;
  }
  // A tile that waits on memory has slots enough.
  if (config.panels == 1 && !kernel.takes_rows()) config.unroll = k_unroll_factor(stage, target);
  // Threads then keep the rows that they had in the kernel before, and share only the weights.
  config.rows_first = row_bytes == 0 && matmul.is_prepacked && matmul.rows &&
                      stage.tensor->axes.size() > 2 &&
                      weight_bytes < estimate(stage.tensor->type.bytes());
  if (config.rows_first)
    block = std::min(block, divide_up(estimate(rows), int64_t{2} * target.cores));
  // Long rows would push those in use out of the first cache, and the hardware follows them anyway.
  config.prefetch_rows = row_bytes == 0 && (config.k_blocks_outermost ||
                                            config.rows * line_bytes / config.panels_in_n_block <=
                                                target.l1_bytes / 2);
  if (choices.block_rows > 0) block = choices.block_rows;
  override_with(choices, matmul, /*has_epilogue=*/row_bytes == 0, config);
  config.k_blocks_outermost &= is_static(depth);
  if (rows.is_constant() && rows != 0) block = evenly(rows.value(), block);
  config.block_rows = divide_up(block, config.rows) * config.rows;
  return config;
}

/// A task is an M block by an N block, and the first GEMM sets those for all.
void plan_with_epilogue(MatmulPlan& plan, const std::vector<const Stage*>& matmuls,
                        const Target& target, const Choices& choices) {
  for (const Stage* stage : matmuls)
    plan.configs.push_back(configure_matmul(*stage, target, choices, 0, 1));
  const MatmulConfig first = plan.configs.front();
  // A transposed output waits for enough register tiles to fill whole cache lines. With one
  // tile, 1024x256x1024 took four times as long. From 4 to 16 it was within 7%.
  constexpr int64_t kTilesToTranspose = 8;
  plan.pass_rows = first.rows * (plan.writes_transposed ? kTilesToTranspose : 1);
  plan.task_rows = divide_up(first.block_rows, plan.pass_rows) * plan.pass_rows;
  for (MatmulConfig& config : plan.configs) {
    config.block_rows = plan.task_rows;
    config.panels = std::min(config.panels, first.panels);
    config.k_blocks_outermost &= first.k_blocks_outermost;
    config.panels_in_n_block = first.panels_in_n_block;
  }
}

/// A task is an M block, as tall as its results stay cached, for which each panel is packed anew.
/// But where all the packed operands are small, a taller task packs them once, and then takes its
/// rows through the stages in short passes.
void plan_whole_rows(MatmulPlan& plan, const std::vector<const Stage*>& matmuls, int64_t batches,
                     const Target& target, const Choices& choices) {
  const int64_t row_bytes = 2 * plan.longest_row * size_of(matmuls.front()->tensor->type.dtype);
  Dim packed_bytes;
  for (const Stage* stage : matmuls) {
    plan.configs.push_back(configure_matmul(*stage, target, choices, row_bytes, batches));
    if (!stage->matmul->is_prepacked) packed_bytes += stage->matmul->panels.buffer->type.bytes();
  }
  plan.task_rows = plan.configs.front().block_rows;
  if (plan.rows < 0 || choices.block_rows > 0) return;
  // A vector of a transposed output that began at any row could span two images of a batch.
  const int64_t whole = std::lcm(plan.configs.front().rows, target.lanes(DType::kF32));
  if (plan.writes_transposed && plan.task_rows > whole) plan.task_rows -= plan.task_rows % whole;

  const Dim rows = matmuls.front()->matmul->rows.value().extent();
  if (!rows.is_constant() || packed_bytes == 0 ||
      !provably_le(packed_bytes, 4 * target.l2_bytes * batches))
    return;
  const int64_t most = std::min(rows.value() * batches / fewest_copying_tasks(target), kTallBlock);
  if (std::min(most, rows.value()) <= plan.task_rows) return;
  plan.pass_rows = 4 * plan.configs.front().rows;
  plan.task_rows = divide_up(evenly(rows.value(), most), plan.pass_rows) * plan.pass_rows;
}

}  // namespace

MatmulPlan plan_matmuls(const std::vector<const Stage*>& matmuls, const ComputeDag& dag,
                        const std::vector<SharedAxis>& shared, const Target& target,
                        const Choices& choices) {
  MatmulPlan plan;
  const Stage& first = *matmuls.front();
  plan.rows = find_shared(shared, first, first.matmul->rows);
  plan.columns = find_shared(shared, first, first.matmul->columns);
  for (const Stage* stage : matmuls) {
    const Matmul& matmul = stage->matmul.value();
    plan.longest_row = std::max(plan.longest_row, estimate(matmul.columns.extent()));
    if (find_shared(shared, *stage, matmul.columns) != plan.columns ||
        find_shared(shared, *stage, matmul.rows) != plan.rows ||
        matmul.rows.has_value() != (plan.rows >= 0))
      plan.columns = -1;
  }
  plan.writes_transposed =
      plan.rows >= 0 && std::ranges::any_of(dag.stages, [&](const Stage& stage) {
        return stage.output && lane_stride(stage.output->position, shared[plan.rows].in.at(&stage),
                                           target.lanes(DType::kF32)) == Dim(1);
      });

  int64_t batches = 1;
  for (int i = 0; i < std::ssize(shared); ++i)
    batches *= i == plan.rows ? 1 : estimate(shared[i].extent);
  if (plan.columns >= 0) {
    plan_with_epilogue(plan, matmuls, target, choices);
  } else {
    plan_whole_rows(plan, matmuls, batches, target, choices);
    if (plan.rows < 0 && matmuls.size() == 1) plan.task_columns = plan.configs.front().columns;
  }
  return plan;
}

}  // namespace cinter::cost
