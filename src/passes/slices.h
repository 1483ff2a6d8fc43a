#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// slice(dot(x, w))  =>  dot(slice(x), w), for a slice of the rows, and on through whatever else
/// treats each row apart. So a prompt computes logits for its last token only, and a classifier's
/// last layer for its first.
///
/// Requires that nothing reads the other rows. Changes no result but by rounding.
[[nodiscard]] Program hoist_slices(const Program& program);

}  // namespace cinter::passes
