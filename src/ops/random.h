#pragma once

#include "cinter/builder.h"

/// Each element is a hash of its position and of a `key`, a u64 of rank 0. So these fuse like any
/// other elementwise op, and give the same numbers on every target and for any count of threads.
namespace cinter::ops {

/// A key that is new each time the op runs.
Value fresh_key(Builder& builder);
/// Derives an independent key from `key` for each value of the integer `x`.
Value derive_key(Value key, Value x);

// These give f64 for that dtype, and f32 for any other.
/// In [0, 1).
Value random_uniform(Value key, const Shape& shape, DType dtype);
Value random_normal(Value key, const Shape& shape, DType dtype);

/// For [rows, classes] of unnormalised log-probabilities, [rows, count] of classes, as i64.
Value random_classes(Value key, Value logits, const Dim& count);

}  // namespace cinter::ops
