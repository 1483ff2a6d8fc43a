#include "ops/convert.h"

#include <bit>

#include "base/error.h"
#include "ops/ops.h"

namespace cinter::ops {
namespace {

/// 1, radix, radix^2 and so on.
Value powers(Builder& builder, const Packing& packing) {
  Shape list = {1};
  while (std::ssize(list) < packing.group) list.push_back(list.back() * packing.radix);
  return size_vector(builder, list);
}

int64_t bits_in_group(const Packing& packing) {
  int64_t count = 1;
  for (int64_t i = 0; i < packing.group; ++i) {
    if (__builtin_mul_overflow(count, packing.radix, &count))
      fail("{} digits in base {} don't fit 63 bits", packing.group, packing.radix);
  }
  return std::bit_width(static_cast<std::uint64_t>(count - 1));
}

/// Each group of the last axis as one i64.
Value join_digits(Value digits, const Packing& packing) {
  Shape shape = digits.shape();
  const Dim groups = ceil_div(shape.back(), packing.group);
  std::vector<Padding> padding(shape.size());
  padding.back().high = groups * packing.group - shape.back();
  shape.back() = groups;
  shape.emplace_back(packing.group);
  const Value rows = reshape(pad(digits, padding, scalar_like(digits, 0)), shape);
  return sum(cast(rows, DType::kI64) * powers(digits.builder(), packing), {-1});
}

Value split_digits(Value numbers, const Packing& packing) {
  Shape shape = numbers.shape();
  shape.back() *= packing.group;
  const Value shifted =
      unsqueeze(cast(numbers, DType::kI64), {-1}) / powers(numbers.builder(), packing);
  return reshape(apply(ScalarOp::kRem, {shifted, size_value(numbers.builder(), packing.radix)}),
                 shape);
}

/// The operands of a quantisation of a tensor of `shape`: `x`, and the others in its rank.
std::vector<Value> with_scales(Value x, Shape shape, Value scale, Value zero, Blocks blocks) {
  if (blocks.size > 1) shape[blocks.axis] = ceil_div(shape[blocks.axis], blocks.size);
  const auto aligned = [&](Value parameter) {
    if (parameter.type().size() == 1) return reshape(parameter, {});
    Shape own = shape;
    for (int back = 1; back <= std::ssize(own); ++back) {
      if (back > parameter.rank() || parameter.shape().end()[-back] == 1) own.end()[-back] = 1;
    }
    return broadcast_to(parameter, own);
  };
  return zero ? std::vector{x, aligned(scale), aligned(zero)} : std::vector{x, aligned(scale)};
}

}  // namespace

Value saturating_cast(Value x, DType dtype) {
  const double greatest = Scalar::highest(dtype).to_double();
  return cast(clip(x.dtype() == DType::kF64 ? x : cast(x, DType::kF32), -greatest, greatest),
              dtype);
}

Value power_of_two(Value x, PowerRounding rounding, bool saturates) {
  // The cast rounds down. In f64 the sum of the bits carries into the exponent for any f32.
  constexpr int64_t kOctave = int64_t{1} << 52;
  const int64_t lift = rounding == PowerRounding::kUp        ? kOctave - 1
                       : rounding == PowerRounding::kNearest ? kOctave / 2
                                                             : 0;
  const Value magnitude = minimum(abs(cast(x, DType::kF64)), saturates ? 0x1p127 : 0x1p128);
  const Value lifted =
      bitcast(bitcast(magnitude, DType::kI64) + static_cast<double>(lift), DType::kF64);
  return cast(where(is_nan(magnitude), magnitude, lifted), DType::kF8E8M0);
}

Value quantize_linear(Value x, Value scale, Value zero, DType dtype, Blocks blocks,
                      bool saturates) {
  x = widen(implicit_cast(x, scale.dtype()));
  const std::vector<Value> in = with_scales(x, x.shape(), widen(scale), zero, blocks);
  if (is_integer(arithmetic_type(dtype)))
    return x.builder().emit(op::Quantize{dtype, blocks.axis, blocks.size}, in);

  // A narrow float needs no rounding but that of its cast.
  const auto for_each_element = [&](Value parameter) {
    if (blocks.size == 1 || parameter.rank() == 0) return parameter;
    return repeat(parameter, blocks.axis, blocks.size, x.shape()[blocks.axis]);
  };
  Value y = x / for_each_element(in[1]);
  if (zero) {
    zero = cast(for_each_element(in[2]), y.dtype());
    // Adding a zero would turn -0 into 0.
    y = where(equal(zero, 0), y, y + zero);
  }
  return saturates ? saturating_cast(y, dtype) : cast(y, dtype);
}

Value dequantize_linear(Value x, Value scale, Value zero, Blocks blocks, int bits) {
  Shape shape = x.shape();
  if (bits != 0) shape[blocks.axis] *= 8 / bits;
  return x.builder().emit(op::Dequantize{blocks.axis, blocks.size, bits},
                          with_scales(x, shape, cast(scale, DType::kF32), zero, blocks));
}

Value block_scales(Value x, int64_t block) {
  Shape blocks = x.shape();
  blocks.back() = floor_div(blocks.back(), block);
  blocks.emplace_back(block);
  // Never zero, so that it can divide.
  return maximum(reduce_max(abs(reshape(x, blocks)), {-1}), 1e-30) * (1.0 / 127);
}

Value rounded_by_blocks(Value x, int64_t block) {
  x = cast(x, DType::kF32);
  const Value scales = block_scales(x, block);
  const Blocks blocks{x.rank() - 1, block};
  return dequantize_linear(quantize_linear(x, scales, {}, DType::kI8, blocks), scales, {}, blocks);
}

Value pack_digits(Value digits, const Packing& packing, DType word) {
  const Packing number{2, bits_in_group(packing)};
  const Value bits = split_digits(join_digits(digits, packing), number);
  return cast(join_digits(bits, {2, info(word).bits}), word);
}

Value unpack_digits(Value words, const Packing& packing, const Dim& count) {
  const Packing number{2, bits_in_group(packing)};
  const Packing word{2, info(words.dtype()).bits};
  const Dim length = ceil_div(count, packing.group) * number.group;
  words.builder().require({ceil_div(length, word.group), Guard::Relation::kEqual,
                           words.shape().back(), "the count does not fit the words", ""});
  const Value numbers = join_digits(slice(split_digits(words, word), -1, 0, length), number);
  return cast(slice(split_digits(numbers, packing), -1, 0, count), DType::kU8);
}

}  // namespace cinter::ops
