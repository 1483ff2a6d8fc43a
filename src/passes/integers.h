#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// dot(dequantize(a, s), dequantize(b, t))  =>  dot(a, b) * s * t, and likewise convolutions. That
/// is how a file of the QDQ form spells an integer matmul. Requires that each scale is the same for
/// all the terms of a sum, and that no sum can overflow. Changes rounding.
[[nodiscard]] Program multiply_as_integers(const Program& program);

/// Gives an i32 matmul's operands the dtypes of the fastest instruction that holds their values,
/// and pads K to a multiple of its terms. "vpdpbusd" wants an unsigned left operand, so there
///
///     dot(a, b)  =>  dot(u8(a + 128), i8(b)) - 128 * sum(b)
///
/// With no such instruction, weights are only held as narrow as they can be. Costs a pass over the
/// left operand, which often fuses. Changes no result.
[[nodiscard]] Program narrow_integer_matmuls(const Program& program, const Target& target);

}  // namespace cinter::passes
