#pragma once

#include "import/onnx/call.h"

/// What the quantised ops of the default domain and those of com.microsoft share.
namespace cinter::onnx_import {

/// Stands for `(values - zero) * scale`. The zero point may be absent.
struct Quantized {
  Value values;
  Value scale;
  Value zero;
};

/// To u8, with the one scale and zero point that just cover the range of `x` and 0.
[[nodiscard]] Quantized quantize_dynamically(Value x);

/// An integer matmul, and then its scales, which broadcast to the result. It gives f32.
Value dequantized_matmul(const Quantized& a, const Quantized& b);

}  // namespace cinter::onnx_import
