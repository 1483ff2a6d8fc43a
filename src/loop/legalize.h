#pragma once

#include "base/target.h"
#include "loop/function.h"

namespace cinter::loop {

/// Rewrites `function` into what every back end has an instruction for. Afterwards:
///  - Math functions are polynomials, or calls to libm on doubles.
///  - 16-bit floats are only loaded, stored, selected and bitcast, and f16 is cast to and from f32.
///  - No integer division or shift has an operand that a machine may trap on or leave undefined.
/// An `Mma` that is one instruction on `cpu` stays as it is.
[[nodiscard]] Function legalize(Function function, const Target* cpu = nullptr);

/// The same for a kernel from `map_to_gpu`. It keeps a cast to bf16 where that is an instruction.
/// Without doubles, a function that would use them is the device's own, on floats.
[[nodiscard]] Function legalize(Function kernel, const DeviceInfo& gpu);

}  // namespace cinter::loop
