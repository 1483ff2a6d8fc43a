#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/program.h"

namespace cinter::passes {

/// Substitutes `values` for symbols in every type, attribute and guard, and in nested regions.
[[nodiscard]] Program with_sizes(Program program, const Substitution& values);

/// Specialises the program to fixed values of its inputs' symbols, given by name or by an input's
/// shape. An unknown name, or a size that the program does not allow, is an error.
[[nodiscard]] Program specialize(const Program& program, const std::map<std::string, int64_t>& dims,
                                 const std::map<std::string, std::vector<int64_t>>& shapes);

/// Tells the cost model what the inputs' open sizes will be: those of `shapes`, and else what is
/// usual for the sides of an image, and 1 for a batch of things whose size is open. An unknown
/// name, or a shape that can't be the input's, is an error.
[[nodiscard]] Program with_likely_sizes(Program program,
                                        const std::map<std::string, std::vector<int64_t>>& shapes);

/// Specialises the program to inputs whose dynamic dimensions are equal wherever an op compares or
/// broadcasts them: add(f32[n], f32[m]) takes m to be n. That nearly always holds, and ops can
/// share loops only over a size that is known not to broadcast.
[[nodiscard]] Program assume_no_broadcasting(const Program& program);

}  // namespace cinter::passes
