#pragma once

#include "graph/program.h"

namespace cinter::passes {

inline constexpr const char* kComputeInF32 = "compute-in-f32";  ///< The name of the pass.

/// Makes f16 and bf16 storage formats only: all arithmetic on them is done in f32, and results stay
/// in f32, even between kernels. So a square can't overflow, however it is fused.
///
///     y = sqrt(mul(x, x))  =>  y = cast(sqrt(mul(cast(x, f32), cast(x, f32))), f16)
///
/// A value is rounded to 16 bits only by an explicit cast, or where it must be stored in 16 bits:
/// as an output, as an operand of a bitcast or a custom op, or in a KV cache (an input that is
/// updated and returned). Ops that only move data, such as a transpose of weights, stay in 16 bits.
///
/// With `multiplies_halves`, as on a GPU, a matmul or convolution keeps its operands in 16 bits if
/// both already are. Changes results, towards those of float32.
[[nodiscard]] Program compute_in_f32(const Program& program, bool multiplies_halves);

}  // namespace cinter::passes
