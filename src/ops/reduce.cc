#include "ops/reduce.h"

#include <algorithm>

#include "base/error.h"

namespace cinter::ops {
namespace {

/// Where along `axis` the element `best` lies. Where there is a NaN, `best` is one.
Value position_of(Value best, Value x, int64_t axis, Reduced reduced, Tie tie) {
  Builder& builder = x.builder();
  const Dim& length = x.shape()[normalize_axis(axis, x.rank())];
  builder.require({1, Guard::Relation::kAtMost, length, "an empty axis has no extreme", ""});
  const Value found = is_float(x.dtype()) ? equal(x, best) | is_nan(x) : equal(x, best);
  const Value position = positions(builder, x.shape(), axis);
  if (tie == Tie::kLast) return reduce_max(where(found, position, -1), {axis}, reduced);
  return reduce_min(where(found, position, size_value(builder, length)), {axis}, reduced);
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
  return position_of(reduce_max(x, {axis}, kKeepDims), x, axis, reduced, tie);
}

Value argmin(Value x, int64_t axis, Reduced reduced, Tie tie) {
  return position_of(reduce_min(x, {axis}, kKeepDims), x, axis, reduced, tie);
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
