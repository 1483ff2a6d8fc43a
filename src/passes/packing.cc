#include "passes/packing.h"

#include <functional>
#include <map>

#include "base/dim_bounds.h"
#include "cost/matmul_plan.h"
#include "fusion/contraction.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

Value in_memory(Value x) { return x.builder().emit(op::Materialize{}, {x}); }

bool is_read_from_panels(Value x) {
  while (is_view(x) && !x.from<op::Unpack>()) x = x.operand(0);
  return x.from<op::Unpack>() != nullptr;
}

/// For `weights` of [batch..., k..., groups * n].
Value through_panels(Value weights, int batch_rank, int64_t groups, const op::Layout& layout) {
  const std::span<const Dim> shape = weights.shape();
  const Shape matrices = {product(shape.first(batch_rank)),
                          product(shape.subspan(batch_rank, shape.size() - batch_rank - 1)), groups,
                          floor_div(shape.back(), groups)};
  Builder& builder = weights.builder();
  const Value packed = in_memory(builder.emit(op::Pack{layout}, {ops::reshape(weights, matrices)}));
  return ops::reshape(builder.emit(op::Unpack{layout, matrices}, {packed}), weights.shape());
}

class Packer {
 public:
  Packer(const Program& program, const Target& target)
      : program_(program), target_(target), fixed_(find_fixed_values(program)) {
    for (const Node& node : program.nodes) {
      if (target.gpu || !has_weights(node)) continue;
      const Node* source = program.producer(node.operands[1]);
      if (fusion::is_widening_cast(program, *source))
        source = program.producer(source->operands[0]);
      if (source->op == Op(op::Transpose{{1, 0}})) tied_.emplace(source->operands[0], &node);
    }
  }

  Value operator()(const Node& node, Rewriter& rewriter) const {
    // What is stored for this matmul's sake may as well be stored in panels.
    if (is_gemm(node) && !target_.gpu && rewriter[node.operands[1]].from<op::Materialize>() &&
        !fixed_[node.operands[1]]) {
      const Value right = in_panels(node, rewriter[node.operands[1]].operand(0));
      return rewriter.builder().emit(node.op, {rewriter[node.operands[0]], right});
    }
    const bool gathers =
        node.as<op::Gather>() && fixed_[node.operands[0]] && !fixed_[node.results[0]];
    if (!gathers && !has_weights(node) && !has_k_pack(node) && !is_read_by_many_blocks(node))
      return {};
    const std::size_t place = gathers ? 0 : 1;
    const ValueId weights = node.operands[place];
    const bool is_narrow = fixed_[weights] && fusion::is_dequantized_on_load(program_, weights);
    const auto lay_out = [&](ValueId part) {
      const Value x = rewriter[part];
      if (gathers && is_read_from_panels(x)) return x;
      if (gathers && tied_.contains(part)) return as_tied(part, x);
      // A tensor core's register holds neighbouring terms of one column.
      if (!gathers && !is_narrow && is_for_tensor_cores(node))
        return ops::move_axis(in_memory(ops::move_axis(x, -1, -2)), -1, -2);
      if (gathers || target_.gpu) return is_narrow ? in_memory(x) : x;
      // A scale that all columns share has no panels.
      return x.shape().back() == 1 ? in_memory(x) : in_panels(node, x);
    };
    std::vector<Value> operands = rewriter.operands_of(node);
    operands[place] = is_narrow ? dequantized(weights, lay_out, rewriter) : lay_out(weights);
    return rewriter.builder().emit(node.op, operands);
  }

 private:
  [[nodiscard]] bool is_gemm(const Node& node) const {
    return kind_of(node.op) == OpKind::kContraction && fusion::is_gemm(program_, node) &&
           program_.type(node.operands[1]).size() != 0;
  }

  [[nodiscard]] bool has_weights(const Node& node) const {
    return is_gemm(node) && fixed_[node.operands[1]] && !fixed_[node.operands[0]];
  }

  [[nodiscard]] bool is_for_tensor_cores(const Node& gemm) const {
    const auto dtype = [&](ValueId value) { return program_.type(value).dtype; };
    return target_.gpu && target_.gpu->tensor_core(dtype(gemm.operands[0]), dtype(gemm.operands[1]),
                                                   dtype(gemm.results[0]));
  }

  [[nodiscard]] bool has_k_pack(const Node& node) const {
    return is_gemm(node) && fusion::choose_microkernel(program_, node, target_).k_pack() > 1;
  }

  /// Each block of rows would otherwise pack the whole right operand for itself.
  [[nodiscard]] bool is_read_by_many_blocks(const Node& node) const {
    const auto* dot = node.as<op::Dot>();
    if (!dot || target_.gpu || fixed_[node.operands[1]] || !fusion::is_gemm(program_, node))
      return false;
    const Shape& left = program_.type(node.operands[0]).shape;
    const Type& right = program_.type(node.operands[1]);
    const Dim rows = product(Shape(left.begin() + dot->batch_rank, left.end() - 1));
    return provably_le(2 * cost::kTallBlock + 1, rows) && is_static(right.shape) &&
           right.size() != 0 && is_matmul_epilogue(node.operands[1]);
  }

  /// Such a value is materialised anyway, so it costs no memory to pack.
  [[nodiscard]] bool is_matmul_epilogue(ValueId value) const {
    const Node* node = program_.producer(value);
    while (node && (is_view(*node) || node->as<op::Elementwise>()))
      node = program_.producer(
          std::ranges::min(node->operands, {}, [&](ValueId x) { return fixed_[x]; }));
    return node && kind_of(node->op) == OpKind::kContraction;
  }

  [[nodiscard]] Value in_panels(const Node& gemm, Value x) const {
    const auto* dot = gemm.as<op::Dot>();
    return through_panels(x, dot ? dot->batch_rank : 0, fusion::groups_of(gemm),
                          fusion::choose_microkernel(program_, gemm, target_).layout());
  }

  [[nodiscard]] Value as_tied(ValueId old, Value table) const {
    return ops::transpose(in_panels(*tied_.at(old), ops::transpose(table, {1, 0})), {1, 0});
  }

  /// `value` again, with `lay_out` applied to each narrow tensor that it is dequantised from.
  Value dequantized(ValueId value, const std::function<Value(ValueId)>& lay_out,
                    Rewriter& rewriter) const {
    if (program_.type(value).size() == 1) return rewriter[value];
    const Node& node = *program_.producer(value);
    if (!node.as<op::Dequantize>() && !fusion::is_widening_cast(program_, node))
      return lay_out(value);
    std::vector<Value> operands;
    for (const ValueId operand : node.operands)
      operands.push_back(dequantized(operand, lay_out, rewriter));
    return rewriter.builder().emit(node.op, operands);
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
