// The algebraic simplifier. It visits nodes in program order and applies one overload of
// `simplified` per op. Rules build their results with `emit`, which simplifies again, so a chain
// collapses in one visit. No rule changes a bit of any result.
//
//     transpose(transpose(x, [1, 0]), [1, 0])  =>  transpose(x, [0, 1])  =>  reshape(x)  =>  x

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>

#include "base/overloaded.h"
#include "base/tensor.h"
#include "graph/rewriter.h"
#include "ops/ops.h"
#include "passes/cleanup.h"

namespace cinter::passes {
namespace {

using Values = std::vector<Value>;

Value emit(const Op& op, const Values& x);

/// The single element that `value` is a splat of, or an absent value.
Value splat_source(Value value) {
  if (value.from<op::Broadcast>()) value = value.operand(0);
  return value.type().size() == 1 ? value : Value();
}

std::optional<Scalar> splat_constant(Value value) {
  const Value source = splat_source(value);
  const auto* constant = source ? source.from<op::Constant>() : nullptr;
  return constant ? std::optional(element(constant->value, 0)) : std::nullopt;
}

/// Compares bits, so -0 is not 0.
bool is_all(Value value, int64_t number) {
  return splat_constant(value) == Scalar::from_int(value.dtype(), number);
}

/// `x` with leading axes of size 1, up to `rank`.
Value lift(Value x, std::size_t rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return emit(op::Reshape{shape}, {x});
}

/// Any view of a splat is a splat.
Value view_of_splat(Value x, const Shape& shape) {
  const Value source = x.from<op::Broadcast>() ? splat_source(x) : Value();
  return source ? emit(op::Broadcast{shape}, {emit(op::Reshape{}, {source})}) : Value();
}

Value simplified(const op::Reshape& o, const Values& x) {
  if (o.shape == x[0].shape()) return x[0];
  if (x[0].from<op::Reshape>()) return emit(o, {x[0].operand(0)});
  return view_of_splat(x[0], o.shape);
}

Value simplified(const op::Broadcast& o, const Values& x) {
  if (x[0].from<op::Broadcast>()) return emit(o, {x[0].operand(0)});
  Shape lifted = x[0].shape();
  lifted.insert(lifted.begin(), o.shape.size() - lifted.size(), 1);
  return lifted == o.shape ? emit(op::Reshape{o.shape}, x) : Value();
}

Value simplified(const op::Transpose& o, const Values& x) {
  Shape shape;
  std::vector<int> moved;
  for (const int axis : o.permutation) {
    shape.push_back(x[0].shape()[axis]);
    if (shape.back() != 1) moved.push_back(axis);
  }
  if (const auto* first = x[0].from<op::Transpose>()) {
    op::Transpose both;
    for (const int axis : o.permutation) both.permutation.push_back(first->permutation[axis]);
    return emit(both, {x[0].operand(0)});
  }
  if (x[0].from<op::Broadcast>()) {
    return emit(op::Broadcast{shape}, {emit(o, {lift(x[0].operand(0), shape.size())})});
  }
  return std::ranges::is_sorted(moved) ? emit(op::Reshape{shape}, x) : Value();
}

Value simplified(const op::Slice& o, const Values& x) {
  const bool forwards = std::ranges::all_of(o.steps, [](int64_t step) { return step == 1; });
  return forwards && o.shape == x[0].shape() ? x[0] : view_of_splat(x[0], o.shape);
}

Value simplified(const op::Pad& o, const Values& x) {
  const auto zeros = [](const auto& list) {
    return std::ranges::count(list, 0) == std::ssize(list);
  };
  const Shape none(o.low.size(), 0);
  return o.low == none && o.high == none && zeros(o.interior) ? x[0] : Value();
}

Value simplified(const op::Concat& o, const Values& x) {
  Values parts = x;
  std::erase_if(parts, [&](Value part) { return part.shape()[o.axis] == 0; });
  if (parts.size() <= 1) return parts.empty() ? x[0] : parts[0];
  return parts.size() < x.size() ? emit(o, parts) : Value();
}

Value simplified(const op::Reduce& o, const Values& x) {
  Shape shape = x[0].shape();
  for (const int axis : o.axes | std::views::reverse) {
    if (shape[axis] != 1) return {};
    shape.erase(shape.begin() + axis);
  }
  return emit(op::Reshape{shape}, x);
}

/// f(broadcast(a), broadcast(b))  =>  broadcast(f(a, b)), for axes that all operands broadcast.
Value before_broadcast(const Op& op, const Values& x) {
  const Shape& shape = x[0].shape();
  Shape small(shape.size(), 1);
  for (const Value operand : x) {
    if (!operand.from<op::Broadcast>() || operand.shape() != shape) return {};
    const Shape& source = operand.operand(0).shape();
    for (int back = 1; back <= std::ssize(source); ++back) {
      if (source.end()[-back] != 1) small.end()[-back] = shape.end()[-back];
    }
  }
  if (small == shape) return {};
  Values sources;
  for (const Value operand : x) sources.push_back(emit(op::Broadcast{small}, {operand.operand(0)}));
  return emit(op::Broadcast{shape}, {emit(op, sources)});
}

Value simplified(const op::Cast& o, const Values& x) {
  return o.dtype == x[0].dtype() ? x[0] : before_broadcast(o, x);
}

/// x / 2^n  =>  x * 2^-n, where the dtype holds that exactly.
Value divide_by_multiplying(Value x, Value divisor) {
  const std::optional<Scalar> known = is_float(x.dtype()) ? splat_constant(divisor) : std::nullopt;
  int exponent = 0;
  if (!known || std::abs(std::frexp(known->to_double(), &exponent)) != 0.5) return {};
  const Scalar inverse = Scalar::from_double(x.dtype(), 1 / known->to_double());
  if (inverse.to_double() * known->to_double() != 1) return {};
  return emit(op::Elementwise{ScalarOp::kMul},
              {x, emit(op::Broadcast{x.shape()}, {ops::scalar(x.builder(), inverse)})});
}

Value simplified(const op::Elementwise& o, const Values& x) {
  using enum ScalarOp;
  if (o.op == kSelect && splat_constant(x[0])) return is_all(x[0], 1) ? x[1] : x[2];
  const std::optional<Scalar> identity = identity_of(o.op, x.back().dtype());
  if (identity && !(o.op == kAdd && is_float(identity->dtype()))) {
    if (splat_constant(x[1]) == identity) return x[0];
    if (splat_constant(x[0]) == identity) return x[1];
  }
  if (o.op == kSub && is_all(x[1], 0)) return x[0];
  if (const Value product = o.op == kDiv ? divide_by_multiplying(x[0], x[1]) : Value())
    return product;
  return before_broadcast(o, x);
}

Value simplified(const auto& /*op*/, const Values& /*x*/) { return {}; }

/// Emits `op`, or something simpler. Operands are simple already, so a rule need only look at them.
Value emit(const Op& op, const Values& x) {
  const Value result = std::visit([&](const auto& o) { return simplified(o, x); }, op);
  return result ? result : x[0].builder().emit(op, x);
}

}  // namespace

Program simplify(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) {
    const Type& type = program.type(node.results[0]);
    if (is_static(type.shape) && type.size() == 0 && !has_effect(node)) {
      return rewriter.builder().emit(op::Constant{Tensor(type.dtype, evaluate(type.shape, {}))});
    }
    return node.operands.empty() ? Value() : emit(node.op, rewriter.operands_of(node));
  });
}

}  // namespace cinter::passes
