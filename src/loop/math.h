#pragma once

#include <optional>
#include <vector>

#include "loop/expr.h"

namespace cinter::loop {

/// `op` of f32 operands as a polynomial that vectorises, or nothing if `op` has none.
[[nodiscard]] std::optional<Expr> inline_math(ScalarOp op, const std::vector<Expr>& operands);

/// exp(x) for x <= 0, as in a softmax, with 0 for a result that would be subnormal. It has no
/// branch, and reduces its argument in one step.
[[nodiscard]] Expr exp_of_nonpositive(const Expr& x);

/// `op` by its C function on doubles, rounded to the operands' dtype.
[[nodiscard]] Expr call_libm(ScalarOp op, std::vector<Expr> operands);

}  // namespace cinter::loop
