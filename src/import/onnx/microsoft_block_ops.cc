// The ops of com.microsoft whose weights have a few bits, and a scale for each block of a row.

#include <array>
#include <bit>

#include "import/onnx/table.h"
#include "import/onnx/transformer_ops.h"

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

/// The first `count` fields in each row of bytes, low bits first.
Value unpack(Value bytes, int64_t bits, const Dim& count) {
  if (bytes.dtype() != DType::kU8)
    fail("packed fields must be u8, not {}", to_string(bytes.type()));
  const Value words = cast(unsqueeze(bytes, {-1}), DType::kI32);
  const Value shifts =
      cast(arange(bytes.builder(), 8 / bits), DType::kI32) * static_cast<double>(bits);
  const Value fields =
      apply(ScalarOp::kShiftRight, {words, shifts}) & scalar_like(words, (1 << bits) - 1);
  Shape shape = bytes.shape();
  shape.back() *= 8 / bits;
  return slice(reshape(fields, shape), -1, 0, count);
}

/// `(levels - zeros) * scales`, with a zero and a scale for each block of columns, or for those
/// that `order` gives the same number. The zeros are floats, or packed, or absent and then in the
/// middle of the levels.
Value dequantize(Value levels, Value scales, Value zeros, const Packing& packing,
                 Value order = {}) {
  const int64_t bits = packing.bits;
  const auto for_each_column = [&](Value x) {
    x = cast(x, arithmetic_type(scales.dtype()));
    return order ? take(x, order, -1) : repeat(x, -1, packing.block, levels.shape().back());
  };
  if (!is_float(scales.dtype())) fail("scales must be floats, not {}", to_string(scales.type()));
  const Value scale = for_each_column(scales);
  Value zero = scalar_like(scale, 1 << (bits - 1));
  if (zeros) {
    Shape shape = scales.shape();
    const bool packed = !is_float(zeros.dtype());
    if (packed) shape.back() = ceil_div(shape.back() * bits, 8);
    zeros = reshape(zeros, shape);
    zero = for_each_column(packed ? unpack(zeros, bits, scales.shape().back()) : zeros);
  }
  return cast((cast(levels, scale.dtype()) - zero) * scale, scales.dtype());
}

Outputs convert_mat_mul_n_bits(Call& call) {
  call.expect("weight_prepacked", 0);
  call.has_no_effect("accuracy_level");  // It is the least that will do, and we round no input.
  const auto [bits, block] = packing_of(call, {});
  const int64_t k = count_attribute(call, "K", 1);
  const int64_t n = count_attribute(call, "N", 1);
  const Dim count = ceil_div(k, block);
  const Value levels = unpack(reshape(call.input(1), {n, count * (block * bits / 8)}), bits, k);
  const Value order = call.optional_input(4);
  if (order) expect_rank(order, 1, "'g_idx'");
  const Value weights =
      dequantize(levels, reshape(call.input(2), {n, count}), call.optional_input(3), {bits, block},
                 order ? in_range(slice(order, 0, 0, k), count) : order);
  return linear(call.input(0), transpose(weights, {1, 0}), call.optional_input(5));
}

/// Only the rows that are asked for get unpacked. An index out of range gives zeros.
Outputs convert_gather_block_quantized(Call& call) {
  const Value data = call.input(0);
  expect_rank_at_least(data, 2, "the data");
  if (normalize_axis(call.integer("gather_axis", 0), data.rank()) != 0 ||
      normalize_axis(call.integer("quantize_axis", 1), data.rank()) != data.rank() - 1) {
    fail("it must gather along the first axis, with blocks along the last");
  }
  const auto [bits, block] = packing_of(call, 128);
  const Dim width = data.shape().back() * (8 / bits);
  Shape per_block = data.shape();
  per_block.back() = ceil_div(width, block);

  const Value index = call.input(1);
  if (!is_signed(index.dtype())) fail("indices can't be {}", to_string(index.type()));
  const Value count = size_value(call.builder(), data.shape()[0], index.dtype());
  const Value inside = less(index, count) & greater_equal(index, -count);
  const auto rows = [&](Value x) { return x ? take(x, where(inside, index, 0), 0) : x; };
  const Value y = dequantize(unpack(rows(data), bits, width),
                             rows(with_shape(call.input(2), per_block, "the scales")),
                             rows(call.optional_input(3)), {bits, block});
  return where(unsqueeze(inside, axes_from(index.rank(), y.rank())), y, 0);
}

constexpr auto kConverters = std::to_array<Converter>({
    {"com.microsoft.GatherBlockQuantized", convert_gather_block_quantized},
    {"com.microsoft.MatMulNBits", convert_mat_mul_n_bits},
});

}  // namespace

Converters microsoft_block_converters() { return kConverters; }

}  // namespace cinter::onnx_import
