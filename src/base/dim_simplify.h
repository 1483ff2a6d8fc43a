#pragma once

#include "base/dim.h"

namespace cinter {

/// How many atoms `dim` has, written out as a tree.
[[nodiscard]] int complexity(const Dim& dim);

/// An equal size with fewer minima and maxima, or else `dim` itself.
///
/// Slices clamp their bounds, so the parts of a split axis join to `min(n, 1) + max(n - 1, 0)`, and
/// each further layer would double that. Such a formula is piecewise linear in one quantity, here
/// `n`. Its corners are found by evaluating it, and it is written again from those: here, as `n`.
[[nodiscard]] Dim simplified(const Dim& dim);

}  // namespace cinter
