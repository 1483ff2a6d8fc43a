#include "passes/packing.h"

#include <bit>
#include <functional>
#include <map>

#include "base/dim_bounds.h"
#include "fusion/contraction.h"
#include "fusion/dequantize_on_load.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

/// The same elements, by way of another layout in memory.
using Layout = std::function<Value(Value)>;

Value in_memory(Value x) { return x.builder().emit(op::Materialize{}, {x}); }

/// [batch..., depth..., groups * width] as [batch, groups, panels, depth, columns], and back.
Value through_panels(Value weights, int batch_rank, int64_t groups, int64_t columns) {
  const std::span<const Dim> shape = weights.shape();
  const Dim batch = product(shape.first(batch_rank));
  const Dim depth = product(shape.subspan(batch_rank, shape.size() - batch_rank - 1));
  const Dim width = floor_div(shape.back(), groups);
  const Dim panels = ceil_div(width, columns);
  Builder& builder = weights.builder();

  const op::Pad pad{{0, 0, 0, 0}, {0, 0, 0, panels * columns - width}, {0, 0, 0, 0}};
  Value x = ops::reshape(weights, {batch, depth, groups, width});
  if (pad.high.back() != 0) x = builder.emit(pad, {x, ops::scalar_like(x, 0)});
  x = ops::transpose(ops::reshape(x, {batch, depth, groups, panels, columns}), {0, 2, 3, 1, 4});
  x = in_memory(x);
  x = ops::reshape(ops::transpose(x, {0, 3, 1, 2, 4}), {batch, depth, groups, panels * columns});
  return ops::reshape(ops::slice(x, 3, 0, width), weights.shape());
}

/// Lays out weights that are a broadcast, such as their scales, without the repeats.
Value without_repeats(Value weights, const Layout& layout) {
  const Dim& columns = weights.shape().back();
  const Dim depth = floor_div(weights.type().size(), columns);
  const Value matrix = ops::reshape(weights, {depth, columns});
  const Program& program = weights.builder().program();
  int64_t run = depth.value();
  for (int64_t power = std::bit_floor<std::uint64_t>(run);
       !repeats_along(program, matrix.id(), 0, run); power /= 2)
    run = power;
  const bool by_row = repeats_along(program, matrix.id(), 1, columns);
  if (run == 1 && !by_row) return layout(weights);
  const op::Slice once{{0, 0}, {run, 1}, {ceil_div(depth, run), by_row ? 1 : columns}};
  const Value few = (by_row ? in_memory : layout)(weights.builder().emit(once, {matrix}));
  return ops::reshape(ops::broadcast_to(ops::repeat(few, 0, run, depth), matrix.shape()),
                      weights.shape());
}

class Packer {
 public:
  Packer(const Program& program, const Target& target)
      : program_(program), target_(target), fixed_(find_fixed_values(program)) {
    for (const Node& node : program.nodes) {
      if (target.gpu || !has_weights(node)) continue;
      const Node* permuted = program.producer(node.operands[1]);
      if (fusion::widens(program, *permuted)) permuted = program.producer(permuted->operands[0]);
      if (permuted->op == Op(op::Transpose{{1, 0}})) tied_.emplace(permuted->operands[0], &node);
    }
  }

  Value operator()(const Node& node, Rewriter& rewriter) const {
    if (is_read_by_many_blocks(node)) {
      return rewriter.builder().emit(
          node.op, {rewriter[node.operands[0]], layout_for(node)(rewriter[node.operands[1]])});
    }
    const bool gathers =
        node.as<op::Gather>() && fixed_[node.operands[0]] && !fixed_[node.results[0]];
    if (!gathers && !has_weights(node)) return {};
    const std::size_t place = gathers ? 0 : 1;
    const ValueId weights = node.operands[place];
    const bool is_dequantized_on_load = fusion::can_dequantize_on_load(program_, node, place) &&
                                        fusion::is_dequantized_on_load(program_, weights);
    const Store store = [&](ValueId leaf, const Layout& view) {
      const Value x = rewriter[leaf];
      if (gathers)
        return view(tied_.contains(leaf)     ? as_tied(leaf, x)
                    : is_dequantized_on_load ? in_memory(x)
                                             : x);
      if (!is_dequantized_on_load) return target_.gpu ? x : layout_for(node)(x);
      const auto* dot = node.as<op::Dot>();
      if (dot && dot->batch_rank > 0) return layout_for(node)(view(x));
      return without_repeats(view(x), layout_for(node));
    };
    std::vector<Value> x = rewriter.operands_of(node);
    x[place] = is_dequantized_on_load
                   ? remake(weights, std::identity(), program_.type(weights).shape, store, rewriter)
                   : store(weights, std::identity());
    return rewriter.builder().emit(node.op, x);
  }

 private:
  /// Gives `view` of an old value that the weights are made from, and decides how that lies.
  using Store = std::function<Value(ValueId, const Layout& view)>;

  [[nodiscard]] bool has_weights(const Node& node) const {
    return kind_of(node.op) == OpKind::kContraction && fusion::is_gemm(program_, node) &&
           fixed_[node.operands[1]] && !fixed_[node.operands[0]] &&
           program_.type(node.operands[1]).size() != 0;
  }

  /// Each block of rows would otherwise copy the whole right operand for itself.
  [[nodiscard]] bool is_read_by_many_blocks(const Node& node) const {
    constexpr int64_t kManyRows = 1024;
    const auto* dot = node.as<op::Dot>();
    if (!dot || target_.gpu || fixed_[node.operands[1]] || !fusion::is_gemm(program_, node))
      return false;
    const Shape& left = program_.type(node.operands[0]).shape;
    const Type& right = program_.type(node.operands[1]);
    const Dim rows = product(Shape(left.begin() + dot->batch_rank, left.end() - 1));
    return provably_le(kManyRows + 1, rows) && is_static(right.shape) && right.size() != 0 &&
           is_matmul_epilogue(node.operands[1]);
  }

  /// Such a value is stored anyway, so it costs no memory to pack.
  [[nodiscard]] bool is_matmul_epilogue(ValueId value) const {
    const Node* node = program_.producer(value);
    while (node && (is_view(*node) || node->as<op::Elementwise>()))
      node = program_.producer(
          std::ranges::min(node->operands, {}, [&](ValueId x) { return fixed_[x]; }));
    return node && kind_of(node->op) == OpKind::kContraction;
  }

  [[nodiscard]] Layout layout_for(const Node& matmul) const {
    if (target_.gpu) return in_memory;
    const auto* dot = matmul.as<op::Dot>();
    return [=, this, &matmul](Value weights) {
      return through_panels(weights, dot ? dot->batch_rank : 0, fusion::groups_of(matmul),
                            fusion::panel_width(target_, program_.type(matmul.results[0]).dtype));
    };
  }

  [[nodiscard]] Value as_tied(ValueId old, Value table) const {
    return ops::transpose(layout_for(*tied_.at(old))(ops::transpose(table, {1, 0})), {1, 0});
  }

  /// `view` of a part of widened weights, which has `shape`, with all views before any arithmetic.
  Value remake(ValueId part, const Layout& view, const Shape& shape, const Store& store,
               Rewriter& rewriter) const {
    const Node& node = *program_.producer(part);
    const Value base = rewriter[behind_views(program_, part)];
    if (base.type().size() == 1) return ops::broadcast_to(ops::reshape(base, {}), shape);
    Builder& builder = rewriter.builder();
    if (is_view(node)) {
      const Layout both = [&](Value x) { return view(builder.emit(node.op, {x})); };
      return remake(node.operands[0], both, shape, store, rewriter);
    }
    if (!fusion::is_widened_part(program_, part, product(shape).value())) return store(part, view);
    if (fusion::widens(program_, node))
      return builder.emit(node.op, {store(node.operands[0], view)});
    std::vector<Value> operands;
    for (const ValueId operand : node.operands)
      operands.push_back(remake(operand, view, shape, store, rewriter));
    return builder.emit(node.op, operands);
  }

  const Program& program_;
  const Target& target_;
  std::vector<bool> fixed_;
  std::map<ValueId, const Node*> tied_;  ///< The matmul that takes each table's transpose.
};

}  // namespace

Program pack_weights(const Program& program, const Target& target) {
  return rewrite(program, Rule(Packer(program, target)));
}

}  // namespace cinter::passes
