#pragma once

#include <optional>

#include "ops/ops.h"

namespace cinter::ops {

struct LossOptions {
  /// A mean divides by the total weight of the targets.
  enum class Total : std::uint8_t { kMean, kSum, kNone };

  Total total = Total::kMean;
  /// One for each class. May be absent.
  Value weights;
  /// A target that has no loss and no weight. It need not be a class.
  std::optional<int64_t> ignored;
};

/// `log_probabilities` is [batch, classes, d...], and `targets` is [batch, d...].
Value negative_log_likelihood(Value log_probabilities, Value targets, const LossOptions& options);

}  // namespace cinter::ops
