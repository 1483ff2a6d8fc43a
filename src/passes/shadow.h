#pragma once

#include <vector>

#include "passes/insert_checks.h"

namespace cinter::passes {

/// Builds the program that checks the graph passes. It cuts `program` into subgraphs of about one
/// layer, and computes each twice from the same operands: once inside fusions, which no pass
/// rewrites, and once as plain ops, which the passes will rewrite.
///
///     y = relu(conv(x, w))  =>  y = fusion(x, w); z = relu(conv(x, w)); assert_true(1, x, z, y)
///
/// Only `y` is used downstream, so errors don't accumulate. A subgraph also ends before any
/// discontinuous op that could amplify a rounding error. Each subgraph has one output, and becomes
/// a `Subject` whose two results are `z` and `y`.
[[nodiscard]] Program shadow_rewrites(const Program& given, const Target& target,
                                      std::vector<Subject>& subjects);

}  // namespace cinter::passes
