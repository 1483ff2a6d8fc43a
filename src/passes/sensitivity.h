#pragma once

#include "graph/program.h"

/// Where two right computations of one program may part. A sum of floats depends on its order by a
/// rounding error, and a later op such as `round` can make a whole step of that.
namespace cinter::passes {

/// Whether `node` adds or multiplies many floats, in an order that is the compiler's choice.
[[nodiscard]] bool depends_on_order(const Program& program, const Node& node);

/// Whether the least change to a float operand of `node` can change its result by much.
[[nodiscard]] bool is_discontinuous(const Program& program, const Node& node);

}  // namespace cinter::passes
