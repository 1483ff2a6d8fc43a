#pragma once

#include "base/target.h"
#include "cinter/builder.h"
#include "graph/program.h"

namespace cinter::passes {

/// Gives a matmul's operands the dtypes of the fastest instruction that holds their values, and
/// pads K to a multiple of its terms. So f32 operands that were cast from bf16 are read as bf16.
/// "vpdpbusd" wants an unsigned left operand, so there
///
///     dot(a, b)  =>  dot(u8(a + 128), i8(b)) - 128 * sum(b)
///
/// Where `a` is `i32(q) - z` for a u8 `q`, the offset is `z`, and the matmul reads `q` where it
/// lies. A depthwise convolution takes no such instruction, but gets 8-bit operands in the same
/// way. Otherwise, integer weights are only held as narrow as they can be.
///
/// May cost a pass over the left operand, which often fuses. Changes only the order of a sum.
[[nodiscard]] Program narrow_operands(const Program& program, const Target& target);

/// The instruction that this gives a GEMM of the f32 values `a` and `b`, or null.
[[nodiscard]] const MmaInstruction* float_instruction_for(Value a, Value b, const Target& target);

}  // namespace cinter::passes
