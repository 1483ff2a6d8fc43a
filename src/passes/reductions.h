#pragma once

#include "base/target.h"
#include "graph/program.h"

/// Rewrites of one reduction as two. Each changes the rounding of a sum.
namespace cinter::passes {

/// reduce(x)  =>  reduce(materialize(reduce(x in chunks))), where few results each take many terms:
/// down columns, or over a whole tensor. All the threads or blocks then share the work, each on
/// whole rows, and the order is still fixed. Costs a second kernel.
[[nodiscard]] Program split_long_reductions(const Program& program, const Target& target);

/// Reduces some axes and then the others, where that takes fewer instructions on a CPU.
/// - A pool of 9x9 is one of 9x1 and one of 1x9, which have 18 taps between them.
/// - A group norm of [height, width, groups, 4] sums over the image first, in whole vectors.
[[nodiscard]] Program separate_reductions(const Program& program, const Target& target);

}  // namespace cinter::passes
