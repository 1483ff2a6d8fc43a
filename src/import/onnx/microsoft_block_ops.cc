// The ops of com.microsoft whose weights have a few bits, and a scale for each block of a row.

#include <algorithm>
#include <array>
#include <bit>

#include "import/onnx/table.h"
#include "import/onnx/transformer_ops.h"
#include "ops/convert.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

struct Packing {
  int64_t bits;
  int64_t block;
};

Packing packing_of(Call& call, std::optional<int64_t> block) {
  const Packing packing{call.integer("bits", 4), count_attribute(call, "block_size", 16, block)};
  if (packing.bits != 2 && packing.bits != 4 && packing.bits != 8) {
    fail("attribute 'bits' is {}, and must be 2, 4 or 8", packing.bits);
  }
  if (!std::has_single_bit(static_cast<std::uint64_t>(packing.block))) {
    fail("attribute 'block_size' is {}, and must be a power of two", packing.block);
  }
  return packing;
}

void expect_bytes(Value x) {
  if (x.dtype() != DType::kU8) fail("packed fields must be u8, not {}", to_string(x.type()));
}

/// The first `count` fields in each row of bytes, low bits first.
Value unpack(Value bytes, int64_t bits, const Dim& count) {
  expect_bytes(bytes);
  const Value words = cast(unsqueeze(bytes, {-1}), DType::kI32);
  const Value shifts =
      cast(arange(bytes.builder(), 8 / bits), DType::kI32) * static_cast<double>(bits);
  const Value fields =
      apply(ScalarOp::kShiftRight, {words, shifts}) & scalar_like(words, (1 << bits) - 1);
  Shape shape = bytes.shape();
  shape.back() *= 8 / bits;
  return slice(reshape(fields, shape), -1, 0, count);
}

/// The first `length` weights in each row of `bytes`. They have a zero point and a scale for each
/// block of columns, or for those that `order` gives the same number. The zero points are floats,
/// or packed, or absent and then in the middle of the levels.
Value dequantize(Value bytes, const Dim& length, Value scales, Value zeros, const Packing& packing,
                 Value order = {}) {
  const auto bits = static_cast<int>(packing.bits);
  expect_bytes(bytes);
  if (!is_float(scales.dtype())) fail("scales must be floats, not {}", to_string(scales.type()));
  if (zeros) {
    Shape shape = scales.shape();
    const bool packed = !is_float(zeros.dtype());
    if (packed) shape.back() = ceil_div(shape.back() * bits, 8);
    zeros = reshape(zeros, shape);
    if (packed) zeros = cast(unpack(zeros, bits, scales.shape().back()), DType::kU8);
  }
  const Value zero = zeros ? zeros : scalar_like(bytes, 1 << (bits - 1));
  if (order) {
    const auto by_column = [&](Value x) {
      return cast(x.rank() == 0 ? x : take(x, order, -1), DType::kF32);
    };
    const Value levels = cast(unpack(bytes, bits, length), DType::kF32);
    return implicit_cast((levels - by_column(zero)) * by_column(scales), scales.dtype());
  }
  const Value weights = dequantize_linear(slice(bytes, -1, 0, ceil_div(length * bits, 8)), scales,
                                          zero, {bytes.rank() - 1, packing.block}, bits % 8);
  return implicit_cast(slice(weights, -1, 0, length), scales.dtype());
}

Outputs convert_mat_mul_n_bits(Call& call) {
  call.expect("weight_prepacked", 0);
  // It names the coarsest that the input may be, and 4 stands for i8.
  const bool may_quantize = call.integer("accuracy_level", 0) == 4;
  const auto [bits, block] = packing_of(call, {});
  const int64_t k = count_attribute(call, "K", 1);
  const int64_t n = count_attribute(call, "N", 1);
  const Dim count = ceil_div(k, block);
  const Value bytes = reshape(call.input(1), {n, count * (block * bits / 8)});
  const Value order = call.optional_input(4);
  if (order) expect_rank(order, 1, "'g_idx'");
  const Value weights =
      dequantize(bytes, k, reshape(call.input(2), {n, count}), call.optional_input(3),
                 {bits, block}, order ? in_range(slice(order, 0, 0, k), count) : order);
  const Value x = call.input(0);
  if (!may_quantize || order || bits == 2 || k % block != 0)
    return linear(x, transpose(weights, {1, 0}), call.optional_input(5));
  expect_rank_at_least(x, 1, "the input");
  Shape shape = x.shape();
  shape.back() = k;
  const Value rounded = rounded_by_blocks(with_shape(x, shape, "the input"), block);
  return implicit_cast(linear(rounded, widen(transpose(weights, {1, 0})), call.optional_input(5)),
                       x.dtype());
}

/// What each of the 16 codes of bitsandbytes' FP4 and NF4 stands for.
constexpr std::array<std::array<float, 16>, 2> kBnb4Codebooks = {{
    {0, 1.F / 192, 2.F / 3, 1, 1.F / 3, 0.5, 1.F / 6, 0.25,  //
     -0.F, -1.F / 192, -2.F / 3, -1, -1.F / 3, -0.5, -1.F / 6, -0.25},
    {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
}};

/// The blocks run through all the rows end to end, and the high half of a byte comes first.
Outputs convert_mat_mul_bnb4(Call& call) {
  call.has_no_effect("training_mode");
  const Tensor codebook(DType::kF32, {16});
  std::ranges::copy(kBnb4Codebooks[call.flag("quant_type")], codebook.elements<float>().begin());
  const Shape shape{count_attribute(call, "N", 1), count_attribute(call, "K", 1)};
  const int64_t block = count_attribute(call, "block_size", 16);
  const Dim count = shape[0] * shape[1];
  const Dim bytes = ceil_div(count, 2);
  const Value pairs = flip(unpack(reshape(call.input(1), {bytes, 1}), 4, 2), 1);
  const Value codes = slice(reshape(pairs, {2 * bytes}), 0, 0, count);
  const Value scales = cast(reshape(call.input(2), {ceil_div(count, block)}), DType::kF32);
  const Value flat =
      take(call.builder().constant(codebook), codes, 0) * repeat(scales, 0, block, count);
  const Value weights = implicit_cast(reshape(flat, shape), call.input(0).dtype());
  return linear(call.input(0), call.flag("transB", true) ? transpose(weights, {1, 0}) : weights,
                {});
}

/// Rows of bytes, in each of which several elements may be packed.
Value gather_packed(Call& call, Value index) {
  const Value data = call.input(0);
  const auto [bits, block] = packing_of(call, 128);
  const Dim width = data.shape().back() * (8 / bits);
  Shape per_block = data.shape();
  per_block.back() = ceil_div(width, block);
  const auto rows = [&](Value x) { return x ? take(x, index, 0) : x; };
  return dequantize(rows(data), width, rows(with_shape(call.input(2), per_block, "the scales")),
                    rows(call.optional_input(3)), {bits, block});
}

/// Elements of a narrow dtype of their own, with blocks along any axis.
Value gather_narrow(Call& call, Value index, int axis, int block_axis) {
  call.has_no_effect("bits");  // The dtype says it.
  const Value data = call.input(0);
  const Dim& length = data.shape()[block_axis];
  int64_t block = count_attribute(call, "block_size", 0, 128);
  if (block == 0) block = std::max<int64_t>(static_size(length, "the length of a block"), 1);
  Shape per_block = data.shape();
  per_block[block_axis] = ceil_div(length, block);
  const auto for_each_element = [&](Value x) {
    if (!x) return x;
    expect_rank(x, data.rank(), "each of the scales and the zero points");
    x = broadcast_to(x, per_block);
    if (axis == block_axis) return take(x, index / static_cast<double>(block), axis);
    return repeat(take(x, index, axis), block_axis + (block_axis > axis ? index.rank() - 1 : 0),
                  block, length);
  };
  return implicit_cast(dequantize_linear(take(data, index, axis), for_each_element(call.input(2)),
                                         for_each_element(call.optional_input(3))),
                       call.input(2).dtype());
}

/// Only what is asked for gets dequantised. An index out of range gives zeros.
Outputs convert_gather_block_quantized(Call& call) {
  const Value data = call.input(0);
  const int axis = normalize_axis(call.integer("gather_axis", 0), data.rank());
  const int block_axis = normalize_axis(call.integer("quantize_axis", 1), data.rank());
  const bool is_packed = data.dtype() == DType::kU8;
  if (is_packed && (axis != 0 || block_axis != data.rank() - 1 || axis == block_axis))
    fail("it must gather bytes along the first axis, with blocks along the last");

  const Value given = call.input(1);
  if (!is_signed(given.dtype())) fail("indices can't be {}", to_string(given.type()));
  const Value count = size_value(call.builder(), data.shape()[axis], given.dtype());
  const Value inside = less(given, count) & greater_equal(given, -count);
  const Value index = where(inside, where(less(given, 0), given + count, given), 0);
  const Value y =
      is_packed ? gather_packed(call, index) : gather_narrow(call, index, axis, block_axis);
  return where(unsqueeze(inside, axes_from(index.rank(), y.rank() - axis)), y, 0);
}

constexpr auto kConverters = std::to_array<Converter>({
    {"com.microsoft.GatherBlockQuantized", convert_gather_block_quantized},
    {"com.microsoft.MatMulBnb4", convert_mat_mul_bnb4},
    {"com.microsoft.MatMulNBits", convert_mat_mul_n_bits},
});

}  // namespace

Converters microsoft_block_converters() { return kConverters; }

}  // namespace cinter::onnx_import
