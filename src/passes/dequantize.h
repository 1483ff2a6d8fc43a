#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// dot(x, transpose(dequantize(w, s)))  =>  dot(x, dequantize(transpose(w), transpose(s))), and
/// likewise for other views, for a widening cast of weights, and for convolutions and gathers.
/// `cast(w) * s` of short integers, which is how PyTorch code says it, becomes a `Dequantize` too.
///
/// Later passes then find a quantised operand by looking at its producer alone. Changes no result.
[[nodiscard]] Program sink_dequantize(const Program& program);

}  // namespace cinter::passes
