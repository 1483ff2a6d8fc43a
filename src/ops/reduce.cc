#include "ops/reduce.h"

#include <algorithm>
#include <functional>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/tensor.h"

namespace cinter::ops {
namespace {

using Tuple = std::vector<Value>;

Tuple reduce_tuple(Tuple fields, const std::vector<Scalar>& identity, const Axes& axes,
                   const std::function<Tuple(const Tuple&, const Tuple&)>& combine) {
  fields = broadcast_together(std::move(fields));
  op::ReduceTuple reduction{normalize_axes(axes, fields.front().rank()), {}, {}};
  std::ranges::sort(reduction.axes);
  std::ranges::transform(identity, std::back_inserter(reduction.identity), scalar_tensor);
  Builder combiner;
  Tuple a;
  Tuple b;
  for (Tuple* tuple : {&a, &b}) {
    for (const Value field : fields) tuple->push_back(combiner.input("", Type{field.dtype(), {}}));
  }
  for (const Value field : combine(a, b)) combiner.output("", field);
  reduction.combiner = std::make_shared<const Program>(std::move(combiner).build());
  return fields.front().builder().emit_all(std::move(reduction), fields);
}

/// Integers whose greatest is where `x` has its `extreme`. A NaN beats every number, and ties with
/// another, as the two zeros do. So the combiner, which each step waits for, stays short.
Value ranks_of(Value x, ScalarOp extreme) {
  if (!is_float(x.dtype())) return extreme == ScalarOp::kMax ? x : ~x;
  const Value bits = bitcast(x, x.dtype() == DType::kF64 ? DType::kI64 : DType::kI32);
  const Value top = scalar(x.builder(), Scalar::highest(bits.dtype()));
  const Value magnitude = bits & top;
  const Value is_behind = extreme == ScalarOp::kMax ? less(bits, 0) : greater(bits, -1);
  return where(is_nan(x), top, where(is_behind, -magnitude, magnitude));
}

/// Where along `axis` the greatest or the least element lies, in one pass over (rank, position).
Value position_of(ScalarOp extreme, Value x, int64_t axis, Reduced reduced, Tie tie) {
  Builder& builder = x.builder();
  const Dim& length = x.shape()[normalize_axis(axis, x.rank())];
  builder.require({1, Guard::Relation::kAtMost, length, "an empty axis has no extreme", ""});
  const Value ranks =
      ranks_of(x.dtype() == DType::kBool ? cast(x, DType::kI32) : widen(x), extreme);
  // Narrow positions fill as many registers as the ranks of floats do.
  const DType index = provably_le(length, INT32_MAX) ? DType::kI32 : DType::kI64;
  const Value position = cast(positions(builder, x.shape(), axis), index);

  const ScalarOp in_a_tie = tie == Tie::kLast ? ScalarOp::kMax : ScalarOp::kMin;
  const auto better = [&](const Tuple& a, const Tuple& b) {
    const Value either = apply(in_a_tie, {a[1], b[1]});
    return Tuple{maximum(a[0], b[0]),
                 where(less(b[0], a[0]), a[1], where(less(a[0], b[0]), b[1], either))};
  };
  const std::vector worst = {Scalar::lowest(ranks.dtype()), identity_of(in_a_tie, index).value()};
  const Value best = cast(reduce_tuple({ranks, position}, worst, {axis}, better)[1], DType::kI64);
  return reduced == kKeepDims ? unsqueeze(best, {axis}) : best;
}

/// Merges the (count, mean, sum of squared deviations) of two samples, as Chan, Golub and LeVeque
/// do. Where one has a single element, that is Welford's update.
Tuple merge_moments(const Tuple& a, const Tuple& b) {
  const Value count = a[0] + b[0];
  const Value share = b[0] / maximum(count, 1);
  const Value gap = b[1] - a[1];
  return {count, a[1] + gap * share, a[2] + (b[2] + gap * (a[0] * share) * gap)};
}

}  // namespace

Value reduce(ScalarOp combiner, Value x, const Axes& axes, Reduced reduced) {
  if (axes.empty()) return x;
  std::vector<int> ascending = normalize_axes(axes, x.rank());
  std::ranges::sort(ascending);
  const Value result = x.builder().emit(op::Reduce{combiner, ascending}, {x});
  return reduced == kKeepDims ? unsqueeze(result, axes) : result;
}

Value sum(Value x, const Axes& axes, Reduced reduced) {
  return reduce(ScalarOp::kAdd, x, axes, reduced);
}

Value prod(Value x, const Axes& axes, Reduced reduced) {
  return reduce(ScalarOp::kMul, x, axes, reduced);
}

Value mean(Value x, const Axes& axes, Reduced reduced) {
  Dim count = 1;
  for (const int axis : normalize_axes(axes, x.rank())) count *= x.shape()[axis];
  // The sum, or the count, may be too large for the dtype that holds the mean.
  const bool narrow = is_integer(x.dtype()) && size_of(x.dtype()) < 8;
  const Value total = sum(narrow ? cast(x, DType::kI64) : widen(x), axes, reduced);
  return implicit_cast(total / size_value(x.builder(), count, total.dtype()), x.dtype());
}

Value variance(Value x, const Axes& axes, Reduced reduced) {
  if (!is_float(x.dtype())) fail("a variance needs floats, and got {}", to_string(x.type()));
  // A running mean rounds at its own magnitude, so the terms are measured from the first of them.
  // In quarters, no difference of finite terms overflows.
  const Value quarters = widen(x) * 0.25;
  Value first = quarters;
  for (const int axis : normalize_axes(axes, x.rank()))
    first = slice(first, axis, 0, min(x.shape()[axis], 1));
  const Value terms = quarters - sum(first, axes, kKeepDims);

  const std::vector none(3, Scalar::from_int(terms.dtype(), 0));
  const Tuple moments = reduce_tuple({scalar_like(terms, 1), terms, scalar_like(terms, 0)}, none,
                                     axes, merge_moments);
  // The mean only passes on a NaN, which a lone term would not leave in the squares.
  const Value result = implicit_cast(moments[2] / moments[0] * 16 + moments[1] * 0, x.dtype());
  return reduced == kKeepDims ? unsqueeze(result, axes) : result;
}

Value reduce_max(Value x, const Axes& axes, Reduced reduced) {
  return reduce(x.dtype() == DType::kBool ? ScalarOp::kOr : ScalarOp::kMax, x, axes, reduced);
}

Value reduce_min(Value x, const Axes& axes, Reduced reduced) {
  return reduce(x.dtype() == DType::kBool ? ScalarOp::kAnd : ScalarOp::kMin, x, axes, reduced);
}

Value all(Value x, const Axes& axes, Reduced reduced) {
  return reduce(ScalarOp::kAnd, cast(x, DType::kBool), axes, reduced);
}

Value any(Value x, const Axes& axes, Reduced reduced) {
  return reduce(ScalarOp::kOr, cast(x, DType::kBool), axes, reduced);
}

Value l1_norm(Value x, const Axes& axes, Reduced reduced) { return sum(abs(x), axes, reduced); }

Value l2_norm(Value x, const Axes& axes, Reduced reduced) {
  return implicit_cast(sqrt(sum_of_squares(widen(x), axes, reduced)), x.dtype());
}

Value sum_of_squares(Value x, const Axes& axes, Reduced reduced) {
  const Value wide = widen(x);
  return implicit_cast(sum(wide * wide, axes, reduced), x.dtype());
}

Value log_sum_exp(Value x, const Axes& axes, Reduced reduced) {
  const Value wide = widen(x);
  const Value top = reduce_max(wide, axes, kKeepDims);
  // Taking an infinity from itself would give NaN.
  const Value shift = where(is_inf(top), 0, top);
  const Value result =
      implicit_cast(log(sum(exp(wide - shift), axes, kKeepDims)) + shift, x.dtype());
  return reduced == kKeepDims ? result : squeeze(result, axes);
}

Value argmax(Value x, int64_t axis, Reduced reduced, Tie tie) {
  return position_of(ScalarOp::kMax, x, axis, reduced, tie);
}

Value argmin(Value x, int64_t axis, Reduced reduced, Tie tie) {
  return position_of(ScalarOp::kMin, x, axis, reduced, tie);
}

Value cumulative(ScalarOp combiner, Value x, int64_t axis, ScanOptions options) {
  const int along = normalize_axis(axis, x.rank());
  Value totals =
      x.builder().emit(op::Scan{combiner, along}, {options.reverse ? flip(x, along) : x});
  if (options.exclusive) {
    std::vector<Padding> shift(x.rank());
    shift[along].low = 1;
    const Value identity = scalar(x.builder(), identity_of(combiner, x.dtype()).value());
    totals = slice(pad(totals, shift, identity), along, 0, x.shape()[along]);
  }
  return options.reverse ? flip(totals, along) : totals;
}

Value log_cumsum_exp(Value x, int64_t axis) {
  const int along = normalize_axis(axis, x.rank());
  const int64_t length = static_size(x.shape()[along], "the length of the axis");
  // No one shift keeps every prefix's exponentials in range. So the totals stay logarithms, and
  // each round doubles the run of elements that they cover.
  Value totals = widen(x);
  const Value nothing = scalar(x.builder(), Scalar::lowest(totals.dtype()));
  for (int64_t run = 1; run < length; run *= 2) {
    std::vector<Padding> shift(x.rank());
    shift[along] = {run, -run};
    const Value earlier = pad(totals, shift, nothing);
    const Value top = maximum(totals, earlier);
    totals = where(is_inf(top), top, top + log1p(exp(minimum(totals, earlier) - top)));
  }
  return implicit_cast(totals, x.dtype());
}

Ranking top_k(Value x, const Dim& k, int64_t axis, bool largest) {
  Builder& builder = x.builder();
  const Value keys = move_axis(x, axis, -1);
  builder.require({k, Guard::Relation::kAtMost, keys.shape().back(), "k is past the axis", ""});
  const std::vector operands{keys,
                             broadcast_to(positions(builder, keys.shape(), -1), keys.shape())};
  const std::vector<Value> sorted = builder.emit_all(op::Sort{largest}, operands);
  const auto best = [&](Value all) { return move_axis(slice(all, -1, 0, k), -1, axis); };
  return {best(sorted[0]), best(sorted[1])};
}

}  // namespace cinter::ops
