#pragma once

#include "base/target.h"
#include "codegen/llvm/arithmetic.h"

namespace cinter::llvm_backend {

/// `sum + op(x, y)` for a product of words that `target` has an instruction for. It never
/// saturates.
Value* add_word_product(Builder& b, const Target& target, ScalarOp op, Value* x, Value* y,
                        Value* sum);

}  // namespace cinter::llvm_backend
