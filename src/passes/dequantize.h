#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// dot(x, transpose(dequantize(w, s)))  =>  dot(x, dequantize(transpose(w), transpose(s))), and
/// likewise for other views, for a widening cast of weights, and for convolutions and gathers.
/// `cast(w) * s` of short integers, which is how PyTorch code says it, becomes a `Dequantize` too.
///
/// Later passes then find a quantised operand by looking at its producer alone. Changes no result.
[[nodiscard]] Program sink_dequantize(const Program& program);

/// dequantize(w: i4, s, z)  =>  dequantize(pairs(w + 8), s, z + 8, bits=4), for constant weights
/// that a kernel dequantises on load. An i4 or a u4 takes a byte, and a pair of them then takes
/// one. Requires an even number of terms, in blocks along them or in none. Changes no result.
[[nodiscard]] Program pack_nibbles(const Program& program);

}  // namespace cinter::passes
