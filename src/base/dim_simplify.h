#pragma once

#include "base/dim.h"

namespace cinter {

/// How many atoms `dim` has, written out as a tree.
[[nodiscard]] int complexity(const Dim& dim);

/// An equal size with fewer minima and maxima, or else `dim` itself.
///
/// Slices clamp their bounds, so the parts of a split axis add up to `min(n, 1) + max(n - 1, 0)`,
/// and each further layer would double that expression. It is piecewise linear in one quantity,
/// here `n`. Its breakpoints are found by evaluating it, and it is rebuilt from those: here, as
/// `n`.
[[nodiscard]] Dim simplified(const Dim& dim);

}  // namespace cinter
