#include <algorithm>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/tensor.h"
#include "host/registry.h"
#include "ops/ops.h"

namespace cinter::ops {
namespace {

/// Strips `min(x, limit)` and `max(x, 0)` down to `x`, since they are 1 exactly when `x` is. Two
/// sizes that strip to the same `x` can only broadcast together by being equal.
Dim without_limit(const Dim& dim) {
  const AtomPtr atom = dim.as_atom();
  const bool limited = atom && ((atom->kind == Atom::Kind::kMin && provably_le(2, atom->b)) ||
                                (atom->kind == Atom::Kind::kMax && atom->b == 0));
  return limited ? without_limit(atom->a) : dim;
}

Dim broadcast_dims(const Dim& a, const Dim& b) {
  return a != b && without_limit(a) == without_limit(b) ? without_limit(a) : broadcast(a, b);
}

}  // namespace

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Value scalar(Builder& builder, const Scalar& value) {
  return builder.emit(op::Constant{scalar_tensor(value)});
}

Value scalar_like(Value like, double value) {
  const StandardFloatMode mode;
  const Scalar rounded = Scalar::from_double(like.dtype(), value);
  if (!is_half(like.dtype()) || rounded.to_double() == value)
    return scalar(like.builder(), rounded);
  // An attribute such as an epsilon keeps f32 precision, which the arithmetic has too.
  return implicit_cast(scalar(like.builder(), Scalar::from_double(DType::kF32, value)),
                       like.dtype());
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (std::size_t i = 0; i < b.size(); ++i) {
    Dim& dim = shape[a.size() - b.size() + i];
    if (!may_be(dim - b[i], 0) && !may_be(dim, 1) && !may_be(b[i], 1)) {
      fail("shapes {} and {} don't broadcast", to_string(a), to_string(b));
    }
    dim = broadcast_dims(dim, b[i]);
  }
  return shape;
}

Value broadcast_to(Value x, const Shape& shape) {
  Shape target = shape;
  // An axis that can only be equal keeps its own size, so that no kernel tests for a broadcast.
  for (int back = 1; back <= std::min<int>(x.rank(), std::ssize(shape)); ++back) {
    const Dim& from = x.shape().end()[-back];
    Dim& to = target.end()[-back];
    if (from == to || without_limit(from) != without_limit(to)) continue;
    x.builder().require({from, Guard::Relation::kEqual, to, "sizes differ", ""});
    to = from;
  }
  if (target != x.shape()) x = x.builder().emit(op::Broadcast{target}, {x});
  return retyped(x, shape);
}

Value reshape(Value x, const Shape& shape) {
  return shape == x.shape() ? x : x.builder().emit(op::Reshape{shape}, {x});
}

Value transpose(Value x, const std::vector<int>& permutation) {
  bool identity = std::ssize(permutation) == x.rank();
  for (int axis = 0; identity && axis < x.rank(); ++axis) identity = permutation[axis] == axis;
  return identity ? x : x.builder().emit(op::Transpose{permutation}, {x});
}

Value cast(Value x, DType dtype) {
  return dtype == x.dtype() ? x : x.builder().emit(op::Cast{dtype}, {x});
}

Value implicit_cast(Value x, DType dtype) {
  return dtype == x.dtype() ? x : x.builder().emit(op::Cast{dtype, is_half(dtype)}, {x});
}

Value bitcast(Value x, DType dtype) {
  return dtype == x.dtype() ? x : x.builder().emit(op::Bitcast{dtype}, {x});
}

Value slice(Value x, int64_t axis, const Dim& start, const Dim& length) {
  const int along = normalize_axis(axis, x.rank());
  op::Slice part{Shape(x.rank(), 0), std::vector<int64_t>(x.rank(), 1), x.shape()};
  part.starts[along] = start;
  part.shape[along] = length;
  return x.builder().emit(std::move(part), {x});
}

std::vector<Value> broadcast_together(std::vector<Value> operands) {
  Shape shape;
  for (Value& operand : operands) {
    operand = with_short_sizes(operand);
    shape = broadcast_shapes(shape, operand.shape());
  }
  for (Value& operand : operands) operand = broadcast_to(operand, shape);
  return operands;
}

Value apply(ScalarOp op, const std::vector<Value>& operands) {
  if (operands.empty()) fail("{} needs operands", info(op).name);
  return operands.front().builder().emit(op::Elementwise{op}, broadcast_together(operands));
}

std::vector<Value> custom(Builder& builder, const std::string& name,
                          const std::vector<Value>& operands) {
  std::vector<Type> types;
  for (const Value operand : operands) types.push_back(operand.type());
  std::vector<Guard> guards;
  const std::shared_ptr<const CustomOp> op = expect_op(name);
  return with_context(name, [&] {
    return builder.emit_all(op::CustomCall{name, op->infer(types, guards)}, operands);
  });
}

}  // namespace cinter::ops
