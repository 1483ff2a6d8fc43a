#pragma once

#include "cinter/builder.h"

/// Elementwise functions that several front ends have.
namespace cinter::ops {

/// Computed in f64, so that a power of the base gives a whole number.
Value log_to_base(Value x, double base);

/// Python's `x // y`. For floats, division by zero gives what `x / y` does.
Value floor_divide(Value x, Value y);

}  // namespace cinter::ops
