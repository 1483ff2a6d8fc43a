#pragma once

#include <optional>

#include "graph/program.h"

namespace cinter::fusion {

/// A group that holds all of a convolution as `passes/winograd.h` writes it, and its epilogue:
///
///     patches  = transform(x)              [n, down, span, span, across, inputs]
///     products = dot(patches, weights)     [span, span, n, down, across, outputs]
///     y        = transform(products)       [n, height, width, outputs]
///
/// Its stages share no axis of the image, since the first two count patches, and those overlap.
struct Winograd {
  const Node* dot;
  const Node* direct;  ///< The masked convolution, which gives y.
  int64_t height;      ///< Of the results of one patch.
  int64_t width;
};

/// Nothing if `group` has any other contraction, or gives a value from before the last transform.
[[nodiscard]] std::optional<Winograd> as_winograd(const Program& group);

}  // namespace cinter::fusion
