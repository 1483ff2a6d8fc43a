#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// dot(dequantize(a, s), dequantize(b, t))  =>  dot(a, b) * s * t, and likewise convolutions. That
/// is how a file of the QDQ form spells an integer matmul. Requires that each scale is the same for
/// all the terms of a sum, and that no sum can overflow. Changes rounding.
[[nodiscard]] Program multiply_as_integers(const Program& program);

}  // namespace cinter::passes
