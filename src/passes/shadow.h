#pragma once

#include <vector>

#include "passes/insert_checks.h"

namespace cinter::passes {

/// Makes the program that holds the graph passes to account. It cuts `program` into stretches of
/// about one layer, and computes each twice from the same operands: once in fusions, which no pass
/// looks into, and once in plain ops, which the passes will rewrite.
///
///     y = relu(conv(x, w))  =>  y = fusion(x, w); z = relu(conv(x, w)); assert_true(1, x, z, y)
///
/// Only `y` goes on, so no error spreads. A stretch also ends before each op that could make a step
/// of a rounding error. Each is a subject with one value, whose two results are `z` and `y`.
[[nodiscard]] Program shadow_rewrites(const Program& program, const Target& target,
                                      std::vector<Subject>& subjects);

}  // namespace cinter::passes
