#pragma once

#include "graph/program.h"

/// Rewrites for a GPU.
namespace cinter::passes {

/// reduce(x)  =>  reduce(materialize(reduce(x in chunks))), where few results each take many terms:
/// down columns, or over a whole tensor. Many blocks then share the work, and the order is still
/// fixed. Costs a second kernel, and changes rounding.
[[nodiscard]] Program split_long_reductions(const Program& program);

/// dot(x, w)  =>  the library's matmul, where w is one large matrix of floats and x is not a few
/// rows. Costs a kernel for the epilogue.
[[nodiscard]] Program call_library(const Program& program);

}  // namespace cinter::passes
