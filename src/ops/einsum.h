#pragma once

#include <string_view>
#include <vector>

#include "ops/ops.h"

namespace cinter::ops {

/// As numpy's, with ellipses, diagonals, axes of size 1 that broadcast, and an implicit result.
/// Operands are contracted in pairs, and the pair with the smallest result goes first.
Value einsum(std::string_view equation, const std::vector<Value>& operands);

}  // namespace cinter::ops
