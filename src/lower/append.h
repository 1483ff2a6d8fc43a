#pragma once

#include <string>

#include "lower/kernel.h"

namespace cinter::lower {

/// The kernel of `op::Append`, on matrices: (past, more, starts, result). Its sizes are the count
/// of lines, and then counts of cells: in one stage along the axis, already in place, in a line of
/// each operand and of the result, and between the starts of the result's lines.
[[nodiscard]] Kernel lower_append(DType dtype, const Target& target, std::string name);

}  // namespace cinter::lower
