#include "lower/gpu/matmul_schedule.h"

#include <bit>

#include "base/dim_bounds.h"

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

}  // namespace

BlockShape choose_block(const Stage& stage, int64_t row_bytes) {
  const Dim& rows = stage.matmul.value().rows.value().extent();
  const Dim& columns = stage.matmul->columns.extent();
  const Dim& depth = stage.tensor->reduction.value().axes.back().extent();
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

  const auto staged = [&](std::string name, const Expr& operand, const Padded& first,
                          const Padded& second) {
    std::vector<Symbol> axes = batch;
    axes.insert(axes.end(), depth.begin(), depth.end());
    axes.insert(axes.end(), {first.axis, second.axis});
    const Expr element = substitute(operand, {{first.own, first.axis}, {second.own, second.axis}});
    const Expr zero = loop::constant(element.dtype(), 0);
    return te::formula(std::move(name), axes,
                       loop::choose(first.is_inside() & second.is_inside(), element, zero));
  };
  const te::Tensor left = staged("left", nest.body.operand(0), row, k);
  const te::Tensor right = staged("right", nest.body.operand(1), k, column);
  std::vector<Symbol> axes = batch;
  axes.insert(axes.end(), {row.axis, column.axis});
  depth.push_back(k.axis);
  te::Tensor result = te::formula(
      nest.name + "_blocks", axes,
      loop::load(left, as_indices(left->axes)) * loop::load(right, as_indices(right->axes)),
      te::Reduction{ScalarOp::kAdd, depth, true});

  add_stage(schedule, te::Nest(left), &own);
  add_stage(schedule, te::Nest(right), &own);
  te::Stage& blocks = add_stage(schedule, te::Nest(result), &own);
  nest_of(blocks).multiples = {{row.axis, block.rows}, {column.axis, block.columns}};
  nest.reduction = {};
  std::erase_if(nest.loops, [](const te::Loop& loop) { return loop.reduces; });
  nest.set_body(loop::load(result, as_indices(nest.axes)));

  // A thread's rows and vectors interleave with the others', just as an epilogue deals them out.
  const auto [along, lanes] = block.layout();
  const te::Split rows = blocks.split(row.axis, block.rows);
  const te::Split down = blocks.split(rows.inner, std::min(kThreadsInBlock / along, block.rows));
  const te::Split columns = blocks.split(column.axis, block.columns);
  const te::Split column_blocks = blocks.split(columns.outer, kMostUnrolledIterations);
  const te::Split vectors = blocks.split(columns.inner, lanes);
  const te::Split across = blocks.split(vectors.outer, along);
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
  order.insert(order.end(),
               {down.inner, across.inner, terms.inner, down.outer, across.outer, vectors.inner});
  blocks.reorder(order)
      .bind(down.inner, te::GpuAxis::kThread)
      .bind(across.inner, te::GpuAxis::kThread);
  blocks.unroll(terms.inner).unroll(down.outer).unroll(across.outer).vectorize(vectors.inner);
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
    // A copy that transposes would have all its threads write to a few banks.
    if (contiguous != operand->axes.back()) nest_of(copy).row_padding = lanes;
    const ThreadLayout layout{kThreadsInBlock, contiguous ? lanes : 1};
    spread_over_threads(schedule, copy, own_tile, layout, target,
                        contiguous.value_or(operand->axes.back()));
  }
  return result;
}

}  // namespace cinter::lower
