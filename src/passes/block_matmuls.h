#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// dot(dequantize(a, s), dequantize(w, t, z))  =>  sum over the blocks of
/// (dot(a, w) - z * sum(a)) * s * t, as one fusion, where both operands have blocks of one size
/// along the sum. That is a `fusion::BlockMatmul`, whose products are of integers.
///
/// Requires that `a` is i8, and that `w` is constant u8 codes of 4 or 8 bits. It packs those in
/// panels. Matmuls of the same `a`, such as those of queries, keys and values, become one. A table
/// that is also a matmul's weights is read from their panels, and so held once. Changes rounding.
[[nodiscard]] Program multiply_by_blocks(const Program& program, const Target& target);

}  // namespace cinter::passes
