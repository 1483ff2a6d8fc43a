#pragma once

#include <string>

#include "lower/kernel.h"

namespace cinter::lower {

[[nodiscard]] bool is_sequential(const Program& group);

/// The kernel of a lone scan or scatter. Their elements depend on earlier ones, which no tensor
/// expression can say, so they are written as loops.
[[nodiscard]] Kernel lower_sequential(const Program& group, const Target& target, std::string name);

/// The kernel of `op::Append`, on matrices: (past, more, starts, result). Its sizes are the count
/// of lines, and then counts of cells: in one stage along the axis, already in place, in a line of
/// each operand and of the result, and between the starts of the result's lines.
[[nodiscard]] Kernel lower_append(DType dtype, const Target& target, std::string name);

}  // namespace cinter::lower
