#include "ops/matrices.h"

#include "base/error.h"

namespace cinter::ops {

Value determinant(Value x) {
  Builder& builder = x.builder();
  expect_rank_at_least(x, 2, "the input");
  if (!is_float(x.dtype())) fail("the matrix must hold floats, but is {}", to_string(x.type()));
  const int64_t n = static_size(x.shape().back(), "the size of the matrix");
  builder.require({x.shape().end()[-2], Guard::Relation::kEqual, n, "the matrix isn't square", ""});
  if (n > kMaxDeterminant) fail("{} rows are past the limit of {}", n, kMaxDeterminant);
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  const Dim count = product(batch);

  // Gaussian elimination. Each step takes out the first column, and the row that is largest in it.
  Value a = reshape(widen(x), {count, n, n});
  Value result = builder.full({count, 1, 1}, 1, a.dtype());
  for (int64_t rest = n - 1; rest >= 0; --rest) {
    const Value best = argmax(abs(slice(a, 2, 0, 1)), 1, kKeepDims);
    const Value row = take_along_axis(a, broadcast_to(best, {count, 1, rest + 1}), 1);
    const Value pivot = slice(row, 2, 0, 1);
    result = result * where(equal(best, 0), pivot, -pivot);
    const Value is_best = equal(unsqueeze(arange(builder, rest), {1}) + 1, best);
    const Value others = where(is_best, slice(a, 1, 0, 1), slice(a, 1, 1, rest));
    const Value ratio = slice(others, 2, 0, 1) / where(equal(pivot, 0), 1, pivot);
    a = slice(others, 2, 1, rest) - ratio * slice(row, 2, 1, rest);
  }
  return reshape(implicit_cast(result, x.dtype()), batch);
}

Value grouped_matmul(Value x, Value weights, Value choices, Value bias) {
  expect_rank(x, 2, "the input");
  expect_rank(weights, 3, "the weights");
  expect_rank(choices, 2, "the group indices");
  x.builder().require({choices.shape()[0], Guard::Relation::kEqual, x.shape()[0],
                       "each row needs its group indices", ""});
  x.builder().require(
      {weights.shape()[1], Guard::Relation::kEqual, x.shape()[1], "inner sizes differ", ""});
  // As a multiply and a sum, it reads the gathered weights in place. A dot would copy them.
  Value y = sum(unsqueeze(widen(x), {1, 3}) * widen(take(weights, choices, 0)), {2});
  if (bias)
    y = y + widen(take(reshape(bias, {weights.shape()[0], weights.shape()[2]}), choices, 0));
  return implicit_cast(y, x.dtype());
}

}  // namespace cinter::ops
