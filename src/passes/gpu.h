#pragma once

#include "graph/program.h"

/// Rewrites for a GPU.
namespace cinter::passes {

/// dot(x, w)  =>  the library's matmul, where w is one large matrix of floats and x is not a few
/// rows. Costs a kernel for the epilogue.
[[nodiscard]] Program call_library(const Program& program);

}  // namespace cinter::passes
