#include "ops/indexing.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "base/error.h"

namespace cinter::ops {
namespace {

using Coordinates = std::vector<Value>;

Value as_index(Value indices) {
  if (is_integer(indices.dtype())) return cast(indices, DType::kI64);
  fail("indices must be integers, but are {}", to_string(indices.type()));
}

Value own_coordinate(Builder& builder, const Shape& shape, int axis) {
  return broadcast_to(positions(builder, shape, axis), shape);
}

Coordinates along_axis(Value x, Value indices, int64_t axis) {
  expect_rank(indices, x.rank(), "the indices");
  const int along = normalize_axis(axis, x.rank());
  Coordinates coordinates;
  for (int a = 0; a < x.rank(); ++a) {
    coordinates.push_back(a == along ? as_index(indices)
                                     : own_coordinate(x.builder(), indices.shape(), a));
  }
  return coordinates;
}

/// Whether `x` is a broadcast along `axis`, or a short formula of such.
bool is_constant_along(Value x, int axis, int depth = 4) {
  if (x.from<op::Broadcast>()) {
    const int own = axis - (x.rank() - x.operand(0).rank());
    return own < 0 || x.operand(0).shape()[own] == 1;
  }
  if (depth == 0 || !(x.from<op::Elementwise>() || x.from<op::Cast>()))
    return x.from<op::Full>() != nullptr;
  for (int i = 0; i < std::ssize(x.producer()->operands); ++i) {
    if (!is_constant_along(x.operand(i), axis, depth - 1)) return false;
  }
  return true;
}

Coordinates from_last_axis(Value x, Value indices, int64_t batch_rank) {
  if (batch_rank < 0 || batch_rank >= std::min(x.rank(), indices.rank())) {
    fail("{} can't index {} after {} batch axes", to_string(indices.type()), to_string(x.type()),
         batch_rank);
  }
  const int64_t count = static_size(indices.shape().back(), "the last size of the indices");
  if (count < 1 || batch_rank + count > x.rank()) {
    fail("{} coordinates don't fit {}", batch_rank + count, to_string(x.type()));
  }
  const Shape places(indices.shape().begin(), indices.shape().end() - 1);
  Coordinates coordinates;
  for (int axis = 0; axis < batch_rank; ++axis) {
    x.builder().require(
        {places[axis], Guard::Relation::kEqual, x.shape()[axis], "batch sizes differ", ""});
    coordinates.push_back(own_coordinate(x.builder(), places, axis));
  }
  for (const Value column : split(as_index(indices), -1, Shape(count, 1))) {
    coordinates.push_back(reshape(column, places));
  }
  return coordinates;
}

Value gather(Value x, Coordinates operands) {
  operands.insert(operands.begin(), x);
  return x.builder().emit(op::Gather{0}, operands);
}

Value scatter(Value x, Coordinates operands, Value updates, std::optional<ScalarOp> combiner) {
  operands.insert(operands.begin(), {x, updates});
  return x.builder().emit(op::Scatter{0, combiner}, operands);
}

}  // namespace

Value take(Value x, Value indices, int64_t axis) {
  const int along = normalize_axis(axis, x.rank());
  indices = as_index(indices);
  const std::optional<Scalar> only = uniform_value(indices);
  if (!only || indices.type().size() != 1) return x.builder().emit(op::Gather{along}, {x, indices});

  // One known index is a slice, whose bounds are checked once and not for each element.
  const Dim& length = x.shape()[along];
  const int64_t index = only->to_int();
  x.builder().require({index < 0 ? -Dim(index) : Dim(index) + 1, Guard::Relation::kAtMost, length,
                       fmt::format("index {} is out of range", index), ""});
  Shape shape = x.shape();
  shape.erase(shape.begin() + along);
  shape.insert(shape.begin() + along, indices.rank(), 1);
  return reshape(slice(x, along, index < 0 ? length + index : index, 1), shape);
}

Value take_along_axis(Value x, Value indices, int64_t axis) {
  return gather(x, along_axis(x, indices, axis));
}

Value put_along_axis(Value x, Value indices, Value updates, int64_t axis,
                     std::optional<ScalarOp> combiner) {
  expect_rank(indices, x.rank(), "the indices");
  // One index for a whole row, as in a graph net's sum of messages, moves that row in vectors.
  int rank = x.rank();
  while (rank > normalize_axis(axis, x.rank()) + 1 &&
         indices.shape()[rank - 1] == x.shape()[rank - 1] && provably_le(1, x.shape()[rank - 1]) &&
         is_constant_along(indices, rank - 1))
    --rank;
  Coordinates coordinates = along_axis(x, indices, axis);
  coordinates.resize(rank);
  for (Value& c : coordinates) {
    while (c.rank() > rank) c = squeeze(slice(c, -1, 0, 1), {-1});
  }
  return scatter(x, coordinates, updates, combiner);
}

Value gather_nd(Value x, Value indices, int64_t batch_rank) {
  return gather(x, from_last_axis(x, indices, batch_rank));
}

Value scatter_nd(Value x, Value indices, Value updates, std::optional<ScalarOp> combiner) {
  if (indices.rank() > 0 && indices.shape().back() == 0) {
    // A list of no coordinates addresses all of `x`.
    const Shape places(indices.shape().begin(), indices.shape().end() - 1);
    const Value first = x.builder().full(places, 0, DType::kI64);
    return squeeze(scatter(unsqueeze(x, {0}), {first}, updates, combiner), {0});
  }
  return scatter(x, from_last_axis(x, indices, 0), updates, combiner);
}

Value scatter_mean(Value x, Value updates, const std::function<Value(Value, Value)>& scatter_add) {
  if (x.dtype() == DType::kBool) fail("bools have no mean");
  const DType wide = is_float(x.dtype())    ? DType::kF64
                     : is_signed(x.dtype()) ? DType::kI64
                                            : DType::kU64;
  const auto total = [&](auto part) {
    return scatter_add(part(cast(x, wide)), part(cast(updates, wide)));
  };
  const Value count = total([&](Value v) { return x.builder().full(v.shape(), 1, wide); });
  if (is_float(wide)) return implicit_cast(total(std::identity()) / count, x.dtype());

  // The sum may not fit in 64 bits, so this is a long division in digits of 32.
  constexpr double kBase = 0x1p32;
  const Value high =
      total([](Value v) { return apply(ScalarOp::kShiftRight, {v, scalar_like(v, 32)}); });
  const Value low = total([](Value v) { return v & scalar_like(v, kBase - 1); });
  const Value rest = floored_mod(high, count);
  return cast((high - rest) / count * kBase + (rest * kBase + low) / count, x.dtype());
}

Value reverse_sequences(Value x, Value lengths, int time_axis) {
  Builder& builder = x.builder();
  expect_rank_at_least(x, 2, "the input");
  expect_rank(lengths, 1, "the lengths");
  const Shape places{x.shape()[0], x.shape()[1]};
  const int batch_axis = 1 - time_axis;
  builder.require({lengths.shape()[0], Guard::Relation::kEqual, places[batch_axis],
                   "each sequence needs one length", ""});
  const Value length = broadcast_to(unsqueeze(as_index(lengths), {time_axis}), places);
  const Value time = own_coordinate(builder, places, time_axis);
  Coordinates coordinates(2, own_coordinate(builder, places, batch_axis));
  coordinates[time_axis] = where(less(time, length), length - 1 - time, time);
  return gather(x, coordinates);
}

Value one_hot(Value indices, const Dim& depth, int64_t axis) {
  Builder& builder = indices.builder();
  const Value index = unsqueeze(as_index(indices), {axis});
  Shape shape = index.shape();
  shape[normalize_axis(axis, index.rank())] = depth;
  const Value hot = where(less(index, 0), index + size_value(builder, depth), index);
  return equal(hot, positions(builder, shape, axis));
}

Dim size_from_data(Value count, std::string name, const Dim& limit) {
  const Symbol size(std::move(name), {0, std::min(range_of(limit).hi, kMaxDim)});
  count.builder().emit_all(op::BindSize{size}, {&count, 1});
  return size;
}

Value nonzero(Value x) {
  Builder& builder = x.builder();
  const Value mask = cast(x, DType::kBool);
  const Value total = sum(cast(mask, DType::kI64), axes_from(0, x.rank()));
  const Dim count = size_from_data(total, "nonzero", x.type().size());
  return builder.emit(op::CustomCall{"nonzero", {{DType::kI64, {x.rank(), count}}}}, {mask});
}

Value compress(Value x, Value keep, int64_t axis) {
  expect_rank(keep, 1, "the condition");
  return take(x, squeeze(nonzero(keep), {0}), axis);
}

}  // namespace cinter::ops
