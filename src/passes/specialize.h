#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/program.h"

namespace cinter::passes {

[[nodiscard]] Program with_sizes(Program program, const Substitution& values);

/// The program for just these values of its inputs' symbols, given by name or by an input's shape.
/// A name that it lacks, or a size that it does not allow, is an error.
[[nodiscard]] Program specialize(const Program& program, const std::map<std::string, int64_t>& dims,
                                 const std::map<std::string, std::vector<int64_t>>& shapes);

/// The program for inputs whose dimensions are equal wherever an op compares or broadcasts them.
/// That is how they nearly always are, and a size that can't stretch lets ops share their loops.
[[nodiscard]] Program assume_no_broadcasting(const Program& program);

}  // namespace cinter::passes
