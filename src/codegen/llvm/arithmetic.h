#pragma once

#include <span>
#include <string>
#include <vector>

#include <llvm/IR/IRBuilder.h>

#include "base/scalar_op.h"

namespace cinter::llvm_backend {

using Builder = llvm::IRBuilder<>;
using llvm::Value;

// A value is a scalar if all lanes share it, and else a vector. Bools are i1, and 16-bit floats
// i16.

/// 1 for a scalar.
[[nodiscard]] int lanes_of(const Value* value);
/// `value` with `lanes` lanes.
Value* spread(Builder& b, Value* value, int lanes);
/// Spreads the scalars, if any of `values` is a vector.
void match_lanes(Builder& b, std::span<Value*> values);

[[nodiscard]] llvm::Type* value_type(Builder& b, DType dtype, int lanes = 1);
[[nodiscard]] Value* emit_constant(Builder& b, const Scalar& value);

/// `op` on operands of `dtype`. It must be one that `loop::legalize` leaves.
Value* emit_op(Builder& b, ScalarOp op, DType dtype, std::vector<Value*> x);
Value* emit_cast(Builder& b, Value* x, DType from, DType to);
/// Calls a C function once for each lane.
Value* emit_call(Builder& b, const std::string& name, DType result, std::vector<Value*> x);
/// Combines the lanes of `x` in a fixed order, until only so many are left.
Value* reduce_lanes(Builder& b, ScalarOp combiner, DType dtype, Value* x, int lanes = 1);

/// Takes `rows`, which are n vectors of g * n lanes, as g square blocks side by side, and
/// transposes each block. With 16-byte blocks, no shuffle crosses the halves of a register.
std::vector<Value*> transpose_blocks(Builder& b, std::vector<Value*> rows);

}  // namespace cinter::llvm_backend
