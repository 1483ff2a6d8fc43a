#include "ops/losses.h"

#include "base/error.h"

namespace cinter::ops {

Value negative_log_likelihood(Value log_probabilities, Value targets, const LossOptions& options) {
  Builder& builder = targets.builder();
  const Value x = widen(log_probabilities);
  expect_rank_at_least(x, 2, "the input");
  expect_rank(targets, x.rank() - 1, "the targets");
  if (!is_integer(targets.dtype()))
    fail("targets must be integers, but are {}", to_string(targets.type()));
  for (int axis = 0; axis < targets.rank(); ++axis) {
    builder.require({targets.shape()[axis], Guard::Relation::kEqual,
                     x.shape()[axis == 0 ? 0 : axis + 1], "the targets don't match the input", ""});
  }

  Value classes = cast(targets, DType::kI64);
  const Value counts = options.ignored ? not_equal(classes, size_value(builder, *options.ignored))
                                       : builder.full(classes.shape(), 1, DType::kBool);
  classes = where(counts, classes, 0);
  Value weight = cast(counts, x.dtype());
  if (options.weights) {
    weight = where(counts, take(reshape(widen(options.weights), {x.shape()[1]}), classes, 0), 0);
  }
  const Value likelihood = squeeze(take_along_axis(x, unsqueeze(classes, {1}), 1), {1});
  Value loss = where(counts, -likelihood * weight, 0);

  const Axes all = axes_from(0, loss.rank());
  if (options.total != LossOptions::Total::kNone) loss = sum(loss, all);
  if (options.total == LossOptions::Total::kMean) loss = loss / sum(weight, all);
  return implicit_cast(loss, log_probabilities.dtype());
}

}  // namespace cinter::ops
