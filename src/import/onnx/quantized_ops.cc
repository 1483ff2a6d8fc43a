// Ops on quantised tensors.

#include "import/onnx/quantized_ops.h"

#include <array>

#include "import/onnx/image_ops.h"
#include "import/onnx/table.h"
#include "ops/convert.h"
#include "ops/ops.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

/// A scale or a zero point, in a shape that `quantize_linear` takes. It has one element, one for
/// each place of `axis`, or with `block` the rank of `x` and one for each block of that axis.
Value spread(Value parameter, Value x, int64_t axis, int64_t block = 0) {
  if (!parameter) return parameter;
  if (parameter.type().size() == 1) return reshape(parameter, {});
  const int along = normalize_axis(axis, x.rank());
  const Dim& length = x.shape()[along];
  if (block == 0) {
    expect_rank(parameter, 1, "a scale or a zero point for each channel");
    return reshape(broadcast_to(parameter, {length}),
                   positions(x.builder(), x.shape(), along).shape());
  }
  if (block < 0 || block > kMaxDim) fail("attribute 'block_size' is {}", block);
  expect_rank(parameter, x.rank(), "a scale or a zero point for each block");
  x.builder().require({ceil_div(length, block), Guard::Relation::kEqual, parameter.shape()[along],
                       "the scales don't fit the blocks", ""});
  return parameter;
}

struct Parameters {
  Value scale;
  Value zero;  ///< It may be absent.
  Blocks blocks;
};

Parameters parameters(Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  Parameters found{
      spread(call.input(1), x, axis, block), spread(call.optional_input(2), x, axis, block), {}};
  const bool varies = found.scale.rank() > 0 || (found.zero && found.zero.rank() > 0);
  if (block != 0 && varies) found.blocks = {normalize_axis(axis, x.rank()), block};
  return found;
}

/// 0 means that it is not set.
DType dtype_attribute(Call& call, std::string_view name, DType otherwise) {
  const int64_t type = call.integer(name, 0);
  return type == 0 ? otherwise : dtype_of(type);
}

Outputs convert_quantize(Call& call) {
  const auto [scale, zero, blocks] = parameters(call);
  const DType dtype = dtype_attribute(call, "output_dtype", zero ? zero.dtype() : DType::kU8);
  if (zero && zero.dtype() != dtype) fail("attribute 'output_dtype' is not the zero point's dtype");
  const DType precision =
      dtype_attribute(call, "precision", is_float(scale.dtype()) ? scale.dtype() : DType::kF32);
  return quantize_linear(call.input(0), cast(scale, precision), zero, dtype, blocks,
                         call.flag("saturate", true));
}

Outputs convert_dequantize(Call& call) {
  const auto [scale, zero, blocks] = parameters(call);
  return implicit_cast(dequantize_linear(call.input(0), scale, zero, blocks),
                       dtype_attribute(call, "output_dtype", scale.dtype()));
}

Outputs convert_dynamic_quantize(Call& call) {
  const auto [values, scale, zero] = quantize_dynamically(call.input(0));
  return std::vector{values, scale, zero};
}

Value centred(Value x, Value zero) {
  const DType exact = is_integer(x.dtype()) ? DType::kI32 : DType::kF32;
  return zero ? cast(x, exact) - broadcast_to(cast(zero, exact), x.shape()) : cast(x, exact);
}

/// A parameter of a left factor. A vector has an element for each row.
Value by_row(Value parameter) {
  if (!parameter || parameter.type().size() == 1)
    return parameter ? reshape(parameter, {}) : parameter;
  return parameter.rank() == 1 ? unsqueeze(parameter, {1}) : parameter;
}

Outputs convert_mat_mul_integer(Call& call) {
  return matmul(centred(call.input(0), by_row(call.optional_input(2))),
                centred(call.input(1), call.optional_input(3)));
}

Value requantize(Value sums, Value scale, Value zero) {
  const Value y = cast(sums, DType::kF32) * broadcast_to(scale, sums.shape());
  return quantize_linear(y, scalar_like(y, 1), zero, zero.dtype());
}

Outputs convert_qlinear_mat_mul(Call& call) {
  const Value sums =
      matmul(centred(call.input(0), by_row(call.input(2))), centred(call.input(3), call.input(5)));
  const Value scale = by_row(call.input(1)) * call.input(4) / by_row(call.input(6));
  return requantize(sums, widen(scale.type().size() == 1 ? reshape(scale, {}) : scale),
                    by_row(call.input(7)));
}

Value convolve(Call& call, Value x_zero, Value weights, Value weights_zero, Value bias) {
  const Value x = call.input(0);
  return conv(centred(x, spread(x_zero, x, 1)), centred(weights, spread(weights_zero, weights, 0)),
              bias, sliding_windows(call, kernel_shape(call, weights)), call.integer("group", 1));
}

Outputs convert_conv_integer(Call& call) {
  return convolve(call, call.optional_input(2), call.input(1), call.optional_input(3), {});
}

Outputs convert_qlinear_conv(Call& call) {
  const Value sums =
      convolve(call, call.input(2), call.input(3), call.input(5), call.optional_input(8));
  const auto one = [&](int i) { return reshape(call.input(i), {}); };
  return requantize(sums, one(1) * spread(call.input(4), sums, 1) / one(6), one(7));
}

Packing packing_of(Call& call) {
  if (const std::optional<int64_t> bits = call.find<int64_t>("bits")) {
    if (*bits < 1 || *bits > 8) fail("attribute 'bits' is {}, and must be from 1 to 8", *bits);
    return {int64_t{1} << *bits, 1};
  }
  const Packing packing{call.get<int64_t>("radix"), call.get<int64_t>("group_size")};
  if (packing.radix < 2 || packing.radix > 256 || packing.group < 1)
    fail("there are no groups of {} digits in base {}", packing.group, packing.radix);
  return packing;
}

DType word_type(DType dtype) {
  if (dtype != DType::kU8 && dtype != DType::kU32)
    fail("a word is u8 or u32, not {}", name_of(dtype));
  return dtype;
}

Outputs convert_pack(Call& call) {
  const int64_t axis = call.integer("axis", -1);
  const DType word = word_type(dtype_attribute(call, "output_type", DType::kU8));
  return move_axis(pack_digits(move_axis(call.input(0), axis, -1), packing_of(call), word), -1,
                   axis);
}

Outputs convert_unpack(Call& call) {
  const int64_t axis = call.integer("axis", -1);
  const Value words = move_axis(call.input(0), axis, -1);
  word_type(words.dtype());
  return move_axis(unpack_digits(words, packing_of(call), call.dim(1)), -1, axis);
}

constexpr auto kConverters = std::to_array<Converter>({
    {"ConvInteger", convert_conv_integer, 10},
    {"DequantizeLinear", convert_dequantize, 10},
    {"DynamicQuantizeLinear", convert_dynamic_quantize, 11},
    {"MatMulInteger", convert_mat_mul_integer, 10},
    {"Pack", convert_pack, 29},
    {"QLinearConv", convert_qlinear_conv, 10},
    {"QLinearMatMul", convert_qlinear_mat_mul, 10},
    {"QuantizeLinear", convert_quantize, 10},
    {"Unpack", convert_unpack, 29},
    {"com.microsoft.DequantizeLinear", convert_dequantize},
    {"com.microsoft.QuantizeLinear", convert_quantize},
});

}  // namespace

Quantized quantize_dynamically(Value x) {
  const Value low = minimum(reduce_min(x, axes_from(0, x.rank())), 0);
  const Value high = maximum(reduce_max(x, axes_from(0, x.rank())), 0);
  const Value scale = where(equal(high, low), 1, (high - low) / 255);
  const Value zero = quantize_linear(-low, scale, {}, DType::kU8);
  return {quantize_linear(x, scale, zero, DType::kU8), scale, zero};
}

Value dequantized_matmul(const Quantized& a, const Quantized& b) {
  const Value sums = matmul(centred(a.values, by_row(a.zero)), centred(b.values, b.zero));
  const Value scale = cast(a.scale, DType::kF32) * cast(b.scale, DType::kF32);
  return cast(sums, DType::kF32) *
         broadcast_to(scale.type().size() == 1 ? reshape(scale, {}) : scale, sums.shape());
}

Converters quantized_converters() { return kConverters; }

}  // namespace cinter::onnx_import
