#include "passes/requantize.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/tensor.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/ranges.h"

namespace cinter::passes {
namespace {

using namespace ops;
using enum ScalarOp;

/// The constant that `x` is, or is a broadcast of, if its magnitudes are 0 or from 2^-30 to 2^30.
/// No product of a few of those with an i32 overflows or underflows.
Value moderate_constant(Value x) {
  if (x.from<op::Broadcast>()) x = x.operand(0);
  const auto* constant = x.from<op::Constant>();
  for (int64_t i = 0; constant && i < constant->value.size(); ++i) {
    const double magnitude = std::abs(element(constant->value, i).to_double());
    if (magnitude != 0 && !(0x1p-30 <= magnitude && magnitude <= 0x1p30)) return {};
  }
  return constant ? x : Value();
}

/// The one number that `x` holds, if that is a moderate and positive constant.
std::optional<double> positive_scalar(Value x) {
  x = moderate_constant(x);
  if (!x || x.type().size() != 1) return std::nullopt;
  const double value = element(x.from<op::Constant>()->value, 0).to_double();
  return value > 0 ? std::optional(value) : std::nullopt;
}

// ---- Hoisting ----

/// The scale and the zero point of a whole tensor.
struct Grid {
  double scale;
  int64_t zero;
  DType dtype;
  bool operator==(const Grid&) const = default;
};

/// That of the `Quantize` or `Dequantize` that makes `x`, if it has one.
std::optional<Grid> grid_of(Value x) {
  const auto* dequantize = x.from<op::Dequantize>();
  const DType dtype = dequantize ? x.operand(0).dtype() : x.dtype();
  const std::optional<double> scale = positive_scalar(x.operand(1));
  if (!scale || !is_integer(dtype) || size_of(dtype) > 2 || (dequantize && dequantize->bits != 0))
    return std::nullopt;
  if (x.producer()->operands.size() == 2) return Grid{*scale, 0, dtype};
  if (x.operand(2).dtype() != dtype) return std::nullopt;
  const Range zero = bounds(x.operand(2));
  return zero.lo == zero.hi ? std::optional(Grid{*scale, zero.lo, dtype}) : std::nullopt;
}

/// Whether `x` only picks among the elements of dequantised integers, none of which is a NaN.
bool picks_dequantized(Value x, int steps = 8) {
  if (x.from<op::Dequantize>()) return grid_of(x).has_value();
  const auto* pool = x.from<op::ReduceWindow>();
  if (steps == 0 || !(is_view(x) || x.from<op::Concat>() || (pool && pool->combiner == kMax)))
    return false;
  for (int i = 0; i < std::ssize(x.producer()->operands); ++i) {
    if (!picks_dequantized(x.operand(i), steps - 1)) return false;
  }
  return true;
}

/// Such an `x`, quantised to `grid` before anything is picked.
Value quantized_first(Value x, const Grid& grid) {
  Builder& builder = x.builder();
  if (x.from<op::Dequantize>()) {
    if (grid_of(x) == grid) return x.operand(0);
    return builder.emit(
        op::Quantize{grid.dtype},
        {x, scalar_like(x, grid.scale), scalar(builder, Scalar::from_int(grid.dtype, grid.zero))});
  }
  std::vector<Value> operands(x.producer()->operands.size());
  for (int i = 0; i < std::ssize(operands); ++i) operands[i] = quantized_first(x.operand(i), grid);
  return builder.emit(x.producer()->op, operands);
}

// ---- Folding ----

/// `sums * scale + shift`, of which the last two are constants that broadcast.
struct Affine {
  Value sums;
  Value scale;
  Value shift;
};

/// Constants are combined in f64, and so are rounded only once.
std::optional<Affine> affine_form(Value x, int steps = 6) {
  if (applies(x.producer(), kFmaFtz) && x.operand(0).from<op::Cast>() &&
      x.operand(0).operand(0).dtype() == DType::kI32 && x.dtype() == DType::kF32) {
    const Value scale = moderate_constant(x.operand(1));
    const Value shift = moderate_constant(x.operand(2));
    if (!scale || !shift) return std::nullopt;
    return Affine{x.operand(0), cast(scale, DType::kF64), cast(shift, DType::kF64)};
  }
  const auto* o = x.from<op::Elementwise>();
  if (steps == 0 || !o || (o->op != kAdd && o->op != kMul && o->op != kDiv)) return std::nullopt;
  const int side = o->op != kDiv && moderate_constant(x.operand(0)) ? 0 : 1;
  const Value known = moderate_constant(x.operand(side));
  if (!known || (o->op == kDiv && !positive_scalar(known))) return std::nullopt;
  std::optional<Affine> form = affine_form(x.operand(1 - side), steps - 1);
  if (!form) return std::nullopt;
  const Value wide = cast(known, DType::kF64);
  if (o->op != kAdd) form->scale = apply(o->op, {form->scale, wide});
  form->shift = apply(o->op, {form->shift, wide});
  return form;
}

/// `x / divisor` as one multiply-add and the clamps that `x` has, or an absent value.
Value divided(Value x, double divisor, int steps = 6) {
  if (const std::optional<Affine> form = affine_form(x)) {
    const auto part = [&](Value wide) { return cast(wide / divisor, DType::kF32); };
    return apply(kFma, {form->sums, part(form->scale), part(form->shift)});
  }
  const bool clamps = (applies(x.producer(), kMin) || applies(x.producer(), kMax)) &&
                      moderate_constant(x.operand(1));
  if (steps == 0 || !(clamps || is_view(x) || applies(x.producer(), kRelu))) return {};
  std::vector operands = {divided(x.operand(0), divisor, steps - 1)};
  if (!operands[0]) return {};
  if (clamps)
    operands.push_back(broadcast_to(moderate_constant(x.operand(1)) / divisor, x.shape()));
  return x.builder().emit(x.producer()->op, operands);
}

/// The `Quantize` `node`, of `steps` that have been divided by its scale.
Value quantized_steps(const Node& node, Value steps, Rewriter& rewriter) {
  std::vector<Value> operands = rewriter.operands_of(node);
  operands[0] = steps;
  operands[1] = scalar_like(steps, 1);
  return rewriter.builder().emit(node.op, operands);
}

}  // namespace

Program hoist_quantize(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!node.as<op::Quantize>()) return {};
    const Value q = rewriter.builder().emit(node.op, rewriter.operands_of(node));
    const std::optional<Grid> grid = grid_of(q);
    return grid && picks_dequantized(q.operand(0)) ? quantized_first(q.operand(0), *grid) : q;
  });
}

Program fold_requantization(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const bool quantizes = node.as<op::Quantize>() != nullptr;
    if (!quantizes && !applies(&node, kDiv)) return {};
    const std::optional<double> scale = positive_scalar(rewriter[node.operands[1]]);
    const Value steps = scale ? divided(rewriter[node.operands[0]], *scale) : Value();
    return steps && quantizes ? quantized_steps(node, steps, rewriter) : steps;
  });
}

Program divide_before_quantize(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!node.as<op::Quantize>() || program.type(node.operands[1]).rank() > 0) return {};
    return quantized_steps(node, rewriter[node.operands[0]] / rewriter[node.operands[1]], rewriter);
  });
}

}  // namespace cinter::passes
