#pragma once

#include <cstdint>

#include "cinter/builder.h"

namespace cinter::ops {

/// A cast to a narrow float, where too much gives its greatest finite value.
Value saturating_cast(Value x, DType dtype);

enum class PowerRounding : std::uint8_t { kUp, kDown, kNearest };

/// The magnitude of `x` as f8e8m0. Too much is NaN unless it `saturates`.
Value power_of_two(Value x, PowerRounding rounding, bool saturates);

/// One scale serves `size` neighbours along `axis`.
struct Blocks {
  int axis = 0;
  int64_t size = 1;
};

/// `x / scale + zero` as `dtype`, where an integer rounds to even and always saturates. `zero` may
/// be absent. But for their `blocks`, both broadcast to `x`.
Value quantize_linear(Value x, Value scale, Value zero, DType dtype, Blocks blocks = {},
                      bool saturates = true);
/// `(x - zero) * scale`, as f32. `bits` is that of `op::Dequantize`.
Value dequantize_linear(Value x, Value scale, Value zero, Blocks blocks = {}, int bits = 0);

/// The scale that takes the largest magnitude in each `block` of the last axis to 127.
Value block_scales(Value x, int64_t block);
/// `x`, as f32, after it is quantised to i8 with those scales. `block` divides the last axis.
Value rounded_by_blocks(Value x, int64_t block);

/// Digits in base `radix`. Each `group` of them is one number, in as few bits as hold any such.
struct Packing {
  int64_t radix = 2;
  int64_t group = 1;
};

/// Along the last axis, from the lowest bit of the first word on.
Value pack_digits(Value digits, const Packing& packing, DType word);
Value unpack_digits(Value words, const Packing& packing, const Dim& count);

}  // namespace cinter::ops
