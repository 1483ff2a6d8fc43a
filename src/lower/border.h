#pragma once

#include <string>

#include "lower/kernel.h"

namespace cinter::lower {

/// The kernel that fills both ends of each line of its one buffer. Its sizes are the count of
/// lines, and then counts of cells: at the low end, between the ends, and at the high end.
[[nodiscard]] Kernel lower_border(const Scalar& fill, const Target& target, std::string name);

}  // namespace cinter::lower
