#include "ops/attention.h"

#include <limits>

#include "base/error.h"

namespace cinter::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// [batch, groups, rows..., k] x [batch, groups, k, n].
Value matmul_by_group(Value a, Value b) {
  return a.builder().emit(op::Dot{2, a.dtype()}, {a, cast(b, a.dtype())});
}

}  // namespace

Value safe_softmax(Value scores, int64_t axis, Value sink) {
  const double lowest = scores.dtype() == DType::kF64 ? std::numeric_limits<double>::lowest()
                                                      : std::numeric_limits<float>::lowest();
  Value top = maximum(reduce_max(scores, {axis}, kKeepDims), lowest);
  if (sink) top = maximum(top, sink);
  const Value e = exp(scores - top);
  Value total = sum(e, {axis}, kKeepDims);
  if (sink) total = total + exp(sink - top);
  // The largest score contributes 1, so only a fully masked row has a total under 1.
  return e * (1 / maximum(total, 1));
}

Value split_heads(Value x, int64_t heads) {
  expect_rank(x, 3, "a tensor of joined heads");
  if (heads < 1 || heads > kMaxDim) fail("there can't be {} heads", heads);
  const Shape& shape = x.shape();
  x.builder().require({mod(shape[2], heads), Guard::Relation::kEqual, 0,
                       fmt::format("{} heads don't divide {}", heads, to_string(x.type())), ""});
  return transpose(reshape(x, {shape[0], shape[1], heads, floor_div(shape[2], heads)}),
                   {0, 2, 1, 3});
}

Value merge_heads(Value x) {
  const Shape& shape = x.shape();
  return reshape(transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Value scale_of(Value queries, const Scoring& scoring) {
  if (scoring.scale) return scalar_like(queries, *scoring.scale);
  return rsqrt(size_value(queries.builder(), queries.shape().back(), queries.dtype()));
}

Attended attention(Value queries, Value keys, Value values, const Scoring& scoring) {
  for (const Value x : {queries, keys, values}) {
    expect_rank(x, 4, "each of the queries, keys and values");
    if (!is_float(x.dtype())) fail("attention needs floats, and not {}", to_string(x.type()));
  }
  const Dim& batch = queries.shape()[0];
  const Dim& heads = queries.shape()[1];
  const Dim& length = queries.shape()[2];
  const Dim& groups = keys.shape()[1];
  const Dim members = heads == groups ? 1 : floor_div(heads, max(groups, 1));
  queries.builder().require({groups * members, Guard::Relation::kEqual, heads,
                             "the heads of keys don't divide those of queries", ""});
  const auto grouped = [&](Value x, const Dim& columns) {
    x = broadcast_to(x, {batch, heads, length, columns});
    return members == 1 ? x : reshape(x, {batch, groups, members, length, columns});
  };
  const auto by_head = [&](Value x) {
    return reshape(x, {batch, heads, length, x.shape().back()});
  };

  const Value q = grouped(widen(queries), queries.shape()[3]);
  const Dim& count = keys.shape()[2];
  const Value scaled = matmul_by_group(q, move_axis(keys, 3, 2)) * scale_of(q, scoring);
  const double cap = scoring.softcap;
  const Value capped = cap > 0 ? cap * tanh(scaled / cap) : scaled;
  Value masked = capped;
  if (scoring.bias) masked = masked + grouped(cast(scoring.bias, q.dtype()), count);
  if (scoring.visible) masked = where(grouped(scoring.visible, count), masked, -kInfinity);

  const DType precision = scoring.precise ? DType::kF64 : q.dtype();
  const Value sink =
      scoring.sink ? grouped(unsqueeze(cast(scoring.sink, precision), {-2, -1}), 1) : Value();
  const Value weights = cast(safe_softmax(cast(masked, precision), -1, sink), q.dtype());
  return {implicit_cast(by_head(matmul_by_group(weights, values)), queries.dtype()),
          by_head(scaled), by_head(capped), by_head(masked), by_head(weights)};
}

Value rotary_embedding(Value x, Value cosines, Value sines, Pairing pairing) {
  expect_rank(x, 4, "the input");
  expect_rank_at_least(cosines, 1, "the cosines");
  if (!is_float(x.dtype()))
    fail("rotary embedding needs a float input, not {}", to_string(x.type()));
  const Value wide = widen(x);
  const Shape& shape = x.shape();
  const Dim& pairs = cosines.shape().back();
  x.builder().require({2 * pairs, Guard::Relation::kAtMost, shape[3],
                       "there are more angles than pairs in a head", ""});
  const auto for_each_head = [&](Value table) {
    return unsqueeze(broadcast_to(cast(table, wide.dtype()), {shape[0], shape[2], pairs}), {1});
  };
  const Value cosine = for_each_head(cosines);
  const Value sine = for_each_head(with_shape(sines, cosines.shape(), "the sines"));

  const bool halves = pairing == Pairing::kHalves;
  const auto partner = [&](int which) {
    const op::Slice part{{0, 0, 0, halves ? which * pairs : which},
                         {1, 1, 1, halves ? 1 : 2},
                         {shape[0], shape[1], shape[2], pairs}};
    return x.builder().emit(part, {wide});
  };
  const Value real = partner(0) * cosine - partner(1) * sine;
  const Value imaginary = partner(0) * sine + partner(1) * cosine;
  std::vector parts{real, imaginary};
  if (!halves) {
    parts = {reshape(concat({unsqueeze(real, {4}), unsqueeze(imaginary, {4})}, 4),
                     {shape[0], shape[1], shape[2], 2 * pairs})};
  }
  if (shape[3] != 2 * pairs) parts.push_back(slice(wide, 3, 2 * pairs, shape[3] - 2 * pairs));
  return implicit_cast(concat(parts, 3), x.dtype());
}

Value linear(Value x, Value weights, Value bias) {
  expect_rank(weights, 2, "the weights");
  Value y = x.builder().emit(op::Dot{0, arithmetic_type(x.dtype())}, {x, weights});
  if (bias) y = y + widen(with_shape(bias, {weights.shape()[1]}, "the bias"));
  return implicit_cast(y, x.dtype());
}

Value pad_to(Value x, int64_t axis, const Dim& length, double fill) {
  const int along = normalize_axis(axis, x.rank());
  if (x.shape()[along] == length) return x;
  x.builder().require({x.shape()[along], Guard::Relation::kAtMost, length,
                       fmt::format("axis {} of {} is too long", along, to_string(x.type())), ""});
  op::Pad cells{Shape(x.rank(), 0), Shape(x.rank(), 0), std::vector<int64_t>(x.rank(), 0)};
  cells.high[along] = length - x.shape()[along];
  return x.builder().emit(cells, {x, scalar_like(x, fill)});
}

Value in_range(Value indices, const Dim& count) {
  if (!is_integer(indices.dtype())) {
    fail("positions must be integers, but are {}", to_string(indices.type()));
  }
  Builder& builder = indices.builder();
  const Value index = cast(indices, DType::kI64);
  return take(arange(builder, count), where(less(index, 0), size_value(builder, count), index), 0);
}

Value with_shape(Value x, const Shape& shape, std::string_view what) {
  expect_rank(x, static_cast<int>(shape.size()), what);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.builder().require({x.shape()[axis], Guard::Relation::kEqual, shape[axis],
                         fmt::format("{} must have the shape {}", what, to_string(shape)), ""});
  }
  return retyped(x, shape);
}

}  // namespace cinter::ops
