#include "lower/gpu/matmul_schedule.h"

#include <bit>

#include "base/dim_bounds.h"
#include "loop/tensor_cores.h"

namespace cinter::lower {
namespace {

using namespace fusion;

using loop::Expr;

/// The most terms in one partial sum, as on a CPU.
constexpr int64_t kSumDepth = 4096;

/// The least power of two that covers `size`, within the limits.
int64_t covering(const Dim& size, int64_t least, int64_t most) {
  return static_cast<int64_t>(
      std::bit_ceil<std::uint64_t>(std::clamp(range_of(size).hi, least, most)));
}

/// An axis past whose end a block may reach.
struct Padded {
  Symbol own;
  Symbol axis;

  Padded(const Symbol& own, const Dim& extent)
      : own(own), axis(Symbol::index(own.name(), extent)) {}
  [[nodiscard]] Expr is_inside() const { return loop::less_equal(axis + 1, own.extent()); }
};

/// A factor of a matmul's term, before it is widened to the sum's dtype.
Expr narrow(const Expr& factor) {
  const bool widens =
      factor.as<loop::Cast>() && size_of(factor.operand(0).dtype()) < size_of(factor.dtype());
  return widens ? factor.operand(0) : factor;
}

/// The loops inside a block's tile, outermost first, after those over its staged terms.
using Order = std::vector<Symbol>;

/// A thread's rows and vectors interleave with the others', just as an epilogue deals them out.
Order tile_by_threads(te::Stage& stage, const BlockShape& block, const Symbol& rows,
                      const Symbol& columns, const Symbol& terms) {
  const auto [along, lanes] = block.layout();
  const te::Split down = stage.split(rows, std::min(kThreadsInBlock / along, block.rows));
  const te::Split vectors = stage.split(columns, lanes);
  const te::Split across = stage.split(vectors.outer, along);
  stage.bind(down.inner, te::GpuAxis::kThread).bind(across.inner, te::GpuAxis::kThread);
  stage.unroll(terms).unroll(down.outer).unroll(across.outer).vectorize(vectors.inner);
  return {down.inner, across.inner, terms, down.outer, across.outer, vectors.inner};
}

/// Each warp has a few tiles of 16 by 8, and its threads the sums that loop/tensor_cores.h shows.
Order tile_by_warps(te::Stage& stage, const BlockShape& block, const Symbol& rows,
                    const Symbol& columns, const Symbol& terms) {
  const MmaInstruction& row = *block.tensor_core;
  const int64_t warps_down = std::min<int64_t>(block.rows / row.m, 2);
  const int64_t warps_across =
      std::min(kThreadsInBlock / loop::kWarpSize / warps_down, block.columns / row.n);
  const te::Split down = stage.split(rows, block.rows / warps_down);
  const te::Split tiles_down = stage.split(down.inner, row.m);
  const te::Split groups = stage.split(tiles_down.inner, row.m / 2);
  const te::Split across = stage.split(columns, block.columns / warps_across);
  const te::Split tiles_across = stage.split(across.inner, row.n);
  const te::Split members = stage.split(tiles_across.inner, 2);
  const te::Split steps = stage.split(terms, row.k);
  Order order = {down.outer, across.outer, groups.inner, members.outer};
  for (const Symbol& loop : order) stage.bind(loop, te::GpuAxis::kThread);
  for (const Symbol& loop : {steps.outer, tiles_down.outer, tiles_across.outer, steps.inner,
                             groups.outer, members.inner})
    stage.unroll(order.emplace_back(loop));
  nest_of(stage).tensorized = {&row, steps.inner};
  // The epilogue reads the sums from shared memory, where a warp's 8 rows then share no bank.
  nest_of(stage).row_padding = 8;
  return order;
}

}  // namespace

BlockShape choose_block(const Stage& stage, int64_t row_bytes, const Gpu& gpu) {
  const Dim& rows = stage.matmul.value().rows.value().extent();
  const Dim& columns = stage.matmul->columns.extent();
  const Dim& depth = stage.tensor->reduction.value().axes.back().extent();
  const Expr& term = stage.tensor->body;
  const MmaInstruction* row = gpu.tensor_core(narrow(term.operand(0)).dtype(),
                                              narrow(term.operand(1)).dtype(), term.dtype());
  if (row && row_bytes == 0 && !provably_le(rows, row->m / 2)) {
    return {covering(rows, row->m, 64), covering(columns, 16, 64),
            covering(depth, row->k, int64_t{2} * row->k), false, row};
  }
  // Larger blocks load less for each multiplication, if there are still enough of them.
  constexpr int64_t kManyBlocks = 256;
  if (row_bytes == 0 && provably_le(128, min(rows, columns)) && provably_le(depth, kSumDepth) &&
      estimate(stage.tensor->type.size()) >= kManyBlocks * 128 * 128) {
    return {128, 128, covering(depth, 1, 8)};
  }
  BlockShape block{0, covering(columns, 16, 64), covering(depth, 1, 16), row_bytes > 0};
  const int64_t threads_down = kThreadsInBlock / block.layout().along;
  const int64_t most = row_bytes == 0 ? 64 : row_bytes > 512 ? 16 : 32;
  block.rows = covering(rows, std::min(threads_down, most), most);
  return block;
}

te::Tensor schedule_block_matmul(te::Schedule& schedule, const Stage& stage,
                                 const BlockShape& block, const Target& target) {
  const Matmul& matmul = stage.matmul.value();
  te::Stage& own = schedule[stage.tensor];
  te::Nest& nest = nest_of(own);
  // One block more than can be reached, so that the tests on these are decided by the loops alone.
  const Padded row(*matmul.rows, matmul.rows->extent() + 2 * block.rows);
  const Padded column(matmul.columns, matmul.columns.extent() + 2 * block.columns);
  const Padded k(nest.reduction.axes.back(),
                 ceil_div(nest.reduction.axes.back().extent(), block.depth) * block.depth);
  const std::vector<Symbol> batch(nest.axes.begin(), nest.axes.end() - 2);
  std::vector<Symbol> depth(nest.reduction.axes.begin(), nest.reduction.axes.end() - 1);

  // With the matrix's two axes last. On tensor cores they are in the order of its memory.
  const auto staged = [&](std::string name, Expr operand, const Padded* first,
                          const Padded* second) {
    if (block.tensor_core) operand = narrow(operand);
    if (block.tensor_core && contiguous_axis(operand, {first->own, second->own}) == first->own)
      std::swap(first, second);
    std::vector<Symbol> axes = batch;
    axes.insert(axes.end(), depth.begin(), depth.end());
    axes.insert(axes.end(), {first->axis, second->axis});
    const Expr element =
        substitute(operand, {{first->own, first->axis}, {second->own, second->axis}});
    const Expr zero = loop::constant(element.dtype(), 0);
    return te::formula(std::move(name), axes,
                       loop::choose(first->is_inside() & second->is_inside(), element, zero));
  };
  const te::Tensor left = staged("left", nest.body.operand(0), &row, &k);
  const te::Tensor right = staged("right", nest.body.operand(1), &k, &column);
  std::vector<Symbol> axes = batch;
  axes.insert(axes.end(), {row.axis, column.axis});
  depth.push_back(k.axis);
  const auto factor = [&](const te::Tensor& operand) {
    return loop::cast(loop::load(operand, as_indices(operand->axes)), nest.body.dtype());
  };
  te::Tensor result = te::formula(nest.name + "_blocks", axes, factor(left) * factor(right),
                                  te::Reduction{ScalarOp::kAdd, depth, true});

  add_stage(schedule, te::Nest(left), &own);
  add_stage(schedule, te::Nest(right), &own);
  te::Stage& blocks = add_stage(schedule, te::Nest(result), &own);
  nest_of(blocks).multiples = {{row.axis, block.rows}, {column.axis, block.columns}};
  nest.reduction = {};
  std::erase_if(nest.loops, [](const te::Loop& loop) { return loop.reduces; });
  nest.set_body(loop::load(result, as_indices(nest.axes)));

  const te::Split rows = blocks.split(row.axis, block.rows);
  const te::Split columns = blocks.split(column.axis, block.columns);
  const te::Split column_blocks = blocks.split(columns.outer, kMostUnrolledIterations);
  const te::Split terms = blocks.split(k.axis, block.depth);
  depth.back() = terms.outer;
  std::size_t first_in_registers = 0;
  if (!provably_le(k.axis.extent(), kSumDepth)) {
    const te::Split sums = blocks.split(terms.outer, kSumDepth / block.depth);
    depth.back() = sums.outer;
    first_in_registers = depth.size();
    depth.push_back(sums.inner);
  }
  std::vector<Symbol> order = {rows.outer, column_blocks.outer, column_blocks.inner};
  order.insert(order.end(), depth.begin(), depth.end());
  const auto tile_by = block.tensor_core ? tile_by_warps : tile_by_threads;
  std::ranges::copy(tile_by(blocks, block, rows.inner, columns.inner, terms.inner),
                    std::back_inserter(order));
  blocks.reorder(order);
  if (block.spans_rows && matmul.columns.extent().is_constant() &&
      matmul.columns.extent().value() <= kMostUnrolledIterations * block.columns) {
    blocks.unroll(column_blocks.inner);
  }
  blocks.cache_write(depth.front()).cache_write(depth[first_in_registers]);

  const Tile tile = {{row.axis, block.rows}, {column.axis, block.columns}, {k.axis, block.depth}};
  for (const te::Tensor& operand : {left, right}) {
    Tile own_tile = tile;
    for (const Symbol& axis : operand->axes) own_tile.emplace(axis, 1);
    te::Stage& copy = schedule[operand].compute_at(blocks, depth.back());
    const std::optional<Symbol> contiguous =
        contiguous_axis(operand->body, {operand->axes.end() - 2, operand->axes.end()});
    const int64_t lanes =
        block.tensor_core ? 16 / size_of(operand->type.dtype) : block.layout().lanes;
    if (block.tensor_core) {
      // The 8 rows or the 4 terms that a warp reads at once then share no bank.
      nest_of(copy).row_padding =
          operand->axes.back() == k.axis ? lanes : std::max<int64_t>(lanes, 8);
    } else if (contiguous != operand->axes.back()) {
      // A copy that transposes would have all its threads write to a few banks.
      nest_of(copy).row_padding = lanes;
    }
    const ThreadLayout layout{kThreadsInBlock, contiguous ? lanes : 1};
    spread_over_threads(schedule, copy, own_tile, layout, target,
                        contiguous.value_or(operand->axes.back()));
  }
  return result;
}

}  // namespace cinter::lower
