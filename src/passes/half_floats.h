#pragma once

#include "graph/program.h"

namespace cinter::passes {

inline constexpr const char* kComputeInF32 = "compute-in-f32";  ///< The name of the pass.

/// Makes f16 and bf16 a matter of storage alone: all arithmetic on them is done in f32, and its
/// results stay in f32, between kernels too. So a square can't overflow, however it is fused.
///
///     y = sqrt(mul(x, x))  =>  y = cast(sqrt(mul(cast(x, f32), cast(x, f32))), f16)
///
/// A value is rounded by an explicit cast, and where it must lie in 16 bits: as an output, as an
/// operand of a bitcast or a custom op, or in a cache, which is an input that is added to and given
/// back. What only moves 16-bit values, as a transpose of weights does, goes on moving those.
///
/// With `multiplies_halves`, as on a GPU, a product keeps two operands that both lie in 16 bits.
/// Changes results, towards those of float32.
[[nodiscard]] Program compute_in_f32(const Program& program, bool multiplies_halves);

}  // namespace cinter::passes
