#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// Hands large matmuls and convolutions to a GPU's libraries, with as much of what follows as those
/// can do exactly: a bias, a ReLU, and the rounding to 16 bits.
///
///     f16(relu(dot(x, transpose(w)) + b))  =>  custom_call(x, w, b,
///     "library_product_transposed_relu")
///
/// Their GELU is the approximation by tanh, and so stays in a kernel. Operands that a library wants
/// in another order are transposed, which for weights happens once. Any other op that would have
/// fused takes a kernel of its own. Changes the order of the sums.
[[nodiscard]] Program call_library(const Program& program, const Target& target);

}  // namespace cinter::passes
