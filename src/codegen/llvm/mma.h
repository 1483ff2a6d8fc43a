#pragma once

#include "base/target.h"
#include "codegen/llvm/arithmetic.h"

namespace cinter::llvm_backend {

/// `sum` plus the dot products of `x` and `y`, by an instruction of several terms that `target`
/// executes. Each lane of an operand is an i32 that holds those terms. It never saturates.
Value* emit_mma(Builder& b, const Target& target, const MmaInstruction& instruction, Value* x,
                Value* y, Value* sum);

}  // namespace cinter::llvm_backend
