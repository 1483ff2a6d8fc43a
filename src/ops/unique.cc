#include "ops/unique.h"

namespace cinter::ops {
namespace {

/// Sorted keys fall into runs of equal ones.
struct Runs {
  Value order;   ///< Where each sorted key came from.
  Value starts;  ///< Whether it starts a run.
  Value ranks;   ///< The number of each key's run, in the keys' own order.
};

/// Puts each of `sorted` back where `order` says that it came from.
Value unsort(Value sorted, Value order) { return put_along_axis(sorted, order, sorted, -1); }

/// Along the last axis.
Runs runs_of(Value keys) {
  const auto [sorted, order] = top_k(keys, keys.shape().back(), -1, /*largest=*/false);
  const Value i = arange(keys.builder(), keys.shape().back());
  const Value before = take(sorted, maximum(i - 1, 0), -1);
  const Value starts = equal(i, 0) | (not_equal(sorted, before) & ~is_nan(before));
  return {order, starts, unsort(cumsum(cast(starts, DType::kI64), -1) - 1, order)};
}

/// One key for each column, which sorts as the columns do lexicographically. Each pair of rows of
/// ranks is combined, as two digits, into one row of keys, so each sort halves the number of rows.
Value column_keys(Value matrix) {
  Builder& builder = matrix.builder();
  const int64_t rows = static_size(matrix.shape()[0], "the size of a slice");
  const Dim& columns = matrix.shape()[1];
  if (rows == 0) return builder.full({columns}, 0, DType::kI64);
  if (rows == 1) return squeeze(matrix, {0});
  const Value ranks = pad(runs_of(matrix).ranks, {{0, rows % 2}, {}}, size_value(builder, 0));
  const auto digits = [&](int first) { return slice_range(ranks, 0, first, rows + 1, 2); };
  return column_keys(digits(0) * size_value(builder, columns) + digits(1));
}

}  // namespace

Unique unique(Value x, int64_t axis, UniqueOrder order) {
  Builder& builder = x.builder();
  const Value keys = column_keys(flatten(move_axis(x, axis, -1), -1));
  const Runs runs = runs_of(keys);
  const Value starts = squeeze(nonzero(runs.starts), {0});
  const Dim& count = starts.shape()[0];
  Value firsts = take(runs.order, starts, 0);
  Value inverse = runs.ranks;
  if (order == UniqueOrder::kAsFirstSeen) {
    const Ranking seen = top_k(firsts, count, 0, /*largest=*/false);
    firsts = seen.values;
    inverse = take(unsort(arange(builder, count), seen.indices), inverse, 0);
  }
  const Value counts =
      put_along_axis(builder.full({count}, 0, DType::kI64), inverse,
                     builder.full(keys.shape(), 1, DType::kI64), 0, ScalarOp::kAdd);
  return {take(x, firsts, axis), firsts, inverse, counts};
}

}  // namespace cinter::ops
