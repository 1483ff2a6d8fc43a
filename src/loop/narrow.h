#pragma once

#include "loop/expr.h"

namespace cinter::loop {

// Casts between a narrow dtype (a float of 8 bits or fewer, or a sub-byte integer) and its
// arithmetic type, written as bit operations. A normal float's code is rebiased and shifted into an
// f32's exponent and mantissa. Subnormals, NaNs and infinities are selected separately.
[[nodiscard]] Expr decode_narrow(const Expr& x);
/// An integer that is out of range wraps.
[[nodiscard]] Expr encode_narrow(const Expr& x, DType dtype);

}  // namespace cinter::loop
