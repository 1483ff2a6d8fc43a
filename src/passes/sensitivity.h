#pragma once

#include "graph/program.h"

/// Finds where two correct computations of one program may diverge. A sum of floats depends on its
/// order by a rounding error, and a discontinuous op such as `round` can amplify that to a whole
/// unit.
namespace cinter::passes {

/// Whether `node` adds or multiplies many floats, in an order that is the compiler's choice.
[[nodiscard]] bool depends_on_order(const Program& program, const Node& node);

/// Whether an arbitrarily small change to a float operand of `node` can make its result jump.
[[nodiscard]] bool is_discontinuous(const Program& program, const Node& node);

}  // namespace cinter::passes
