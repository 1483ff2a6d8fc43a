#include "passes/dequantize.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/convert.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

bool is_widened(Value x) {
  return x.producer() && fusion::is_widening_cast(x.builder().program(), *x.producer());
}

/// `view` of `x`, with a widening cast kept outermost.
Value viewed(const Op& view, Value x) {
  Builder& builder = x.builder();
  return is_widened(x) ? builder.emit(x.producer()->op, {viewed(view, x.operand(0))})
                       : builder.emit(view, {x});
}

/// The scale or zero point that `view` of a tensor of `shape` has. It is absent where the view
/// mixes up the axes that this varies along with others, so that it would grow.
Value scale_after(const Op& view, Value scale, const Shape& shape) {
  Value full = viewed(view, viewed(op::Broadcast{shape}, scale));
  op::Slice once{Shape(full.rank()), std::vector<int64_t>(full.rank(), 1), full.shape()};
  const ValueId spread = (is_widened(full) ? full.operand(0) : full).id();
  for (int axis = 0; axis < full.rank(); ++axis) {
    const Dim& length = full.shape()[axis];
    if (provably_le(1, length) && repeats_along(full.builder().program(), spread, axis, length))
      once.shape[axis] = 1;
  }
  return provably_le(product(once.shape), scale.type().size()) ? viewed(once, full) : Value();
}

/// `view` of the result of a `Dequantize` as such a result, or an absent value.
Value through_view(const Op& view, Value dequantized) {
  op::Dequantize o = *dequantized.from<op::Dequantize>();
  const auto* transpose = std::get_if<op::Transpose>(&view);
  if (transpose) {
    o.axis = static_cast<int>(std::ranges::find(transpose->permutation, o.axis) -
                              transpose->permutation.begin());
  } else if (o.block > 1 || o.bits != 0) {
    return {};
  }
  std::vector<Value> operands = {viewed(view, dequantized.operand(0))};
  for (int i = 1; i < std::ssize(dequantized.producer()->operands); ++i) {
    const Value scale = dequantized.operand(i);
    operands.push_back(scale.rank() == 0 ? scale
                       : transpose       ? viewed(view, scale)
                                         : scale_after(view, scale, dequantized.shape()));
    if (!operands.back()) return {};
  }
  return dequantized.builder().emit(o, operands);
}

/// `cast(w) * broadcast(s)` as a `Dequantize`, or an absent value.
Value raised(Value x) {
  if (!applies(x.producer(), ScalarOp::kMul) || x.dtype() != DType::kF32) return {};
  for (const int side : {0, 1}) {
    const Value steps = x.operand(side);
    const Value scale = x.operand(1 - side);
    if (!is_widened(steps) || !is_integer(arithmetic_type(steps.operand(0).dtype())) ||
        !scale.from<op::Broadcast>())
      continue;
    return ops::dequantize_linear(steps.operand(0), scale.operand(0), {});
  }
  return {};
}

/// `x` with its views before its dequantisation, or an absent value.
Value sunk(Value x, bool casts_too) {
  if (x.from<op::Dequantize>() || (casts_too && is_widened(x))) return x;
  if (!is_view(x)) return raised(x);
  const Value inner = sunk(x.operand(0), casts_too);
  if (!inner) return {};
  const Op& view = x.producer()->op;
  return inner.from<op::Dequantize>() ? through_view(view, inner) : viewed(view, inner);
}

/// `x` with its 4-bit integers in pairs along `axis`, or an absent value.
Value in_pairs(Value x, int axis) {
  const auto* o = x.from<op::Dequantize>();
  const DType dtype = o ? x.operand(0).dtype() : x.dtype();
  if ((dtype != DType::kI4 && dtype != DType::kU4) || (o->block > 1 && o->axis != axis) ||
      mod(x.shape()[axis], 2) != 0)
    return {};
  const bool has_zero = x.producer()->operands.size() == 3;
  if (has_zero && x.operand(2).dtype() != dtype) return {};
  const auto to_unsigned = [&](Value q) {
    return ops::cast(ops::cast(q, DType::kI32) - Scalar::lowest(dtype).to_double(), DType::kU8);
  };
  const Value codes = to_unsigned(x.operand(0));
  op::Slice half{Shape(x.rank()), std::vector<int64_t>(x.rank(), 1), x.shape()};
  half.steps[axis] = 2;
  half.shape[axis] = floor_div(x.shape()[axis], 2);
  Builder& builder = x.builder();
  const Value low = builder.emit(half, {codes});
  half.starts[axis] = 1;
  const Value high = builder.emit(half, {codes});
  const Value zero = to_unsigned(has_zero ? x.operand(2) : ops::scalar_like(x.operand(0), 0));
  return builder.emit(op::Dequantize{axis, o->block, 4}, {low + high * 16, x.operand(1), zero});
}

}  // namespace

Program pack_nibbles(const Program& program) {
  const std::vector<bool> fixed = find_fixed_values(program);
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const std::size_t place = node.as<op::Gather>() ? 0 : 1;
    if (!fusion::can_dequantize_on_load(program, node, place) || !fixed[node.operands[place]] ||
        !fusion::is_dequantized_on_load(program, node.operands[place]))
      return {};
    std::vector<Value> operands = rewriter.operands_of(node);
    // A table's terms are along its rows, and a matmul's down its columns.
    operands[place] = in_pairs(operands[place], operands[place].rank() - (place == 0 ? 1 : 2));
    return operands[place] ? rewriter.builder().emit(node.op, operands) : Value();
  });
}

Program sink_dequantize(const Program& program) {
  const std::vector<bool> fixed = find_fixed_values(program);
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const bool gathers = node.as<op::Gather>() != nullptr;
    if (!gathers && kind_of(node.op) != OpKind::kContraction) return {};
    std::vector<Value> operands = rewriter.operands_of(node);
    for (std::size_t i = 0; i < (gathers ? 1 : 2); ++i) {
      if (const Value x = sunk(operands[i], fixed[node.operands[i]])) operands[i] = x;
    }
    return rewriter.builder().emit(node.op, operands);
  });
}

}  // namespace cinter::passes
