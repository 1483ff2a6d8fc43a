// Symmetric quantisation of host tensors, per tensor or per slice along an axis. For i8, q =
// round(127 * x / largest), where `largest` is the slice's largest magnitude.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/tensor.h"
#include "cinter/weights.h"

namespace cinter {
namespace {

double levels_of(DType dtype) {
  if (dtype != DType::kI16 && dtype != DType::kI8)
    fail("a quantised tensor is i16 or i8, not {}", name_of(dtype));
  return Scalar::highest(dtype).to_double();
}

/// The slices of a tensor along an axis, or else the whole as one.
struct Slices {
  Slices(const Tensor& tensor, std::optional<int> given) {
    if (!given) return;
    if (*given < -tensor.rank() || *given >= tensor.rank())
      fail("{} has no axis {}", describe(tensor.dtype(), tensor.shape()), *given);
    axis = (*given + tensor.rank()) % tensor.rank();
    const auto place = tensor.shape().begin() + *axis;
    shape = {count = *place};
    stride = std::accumulate(place + 1, tensor.shape().end(), int64_t{1}, std::multiplies());
  }

  [[nodiscard]] int64_t of(int64_t position) const { return position / stride % count; }

  std::optional<int> axis;
  std::vector<int64_t> shape;
  int64_t count = 1;
  int64_t stride = 1;
};

}  // namespace

Quantized quantize(const Tensor& tensor, DType dtype, std::optional<int> axis) {
  const double levels = levels_of(dtype);
  const StandardFloatMode mode;
  if (!is_float(arithmetic_type(tensor.dtype())))
    fail("only floats are quantised, and not {}", name_of(tensor.dtype()));
  const Tensor floats = aligned(convert(tensor, DType::kF32));
  const std::span x = floats.elements<const float>();
  const Slices slices(floats, axis);
  Quantized result{{dtype, floats.shape()}, {DType::kF32, slices.shape}, slices.axis};
  const std::span largest = result.largest.elements<float>();
  std::ranges::fill(largest, 1e-30F);
  for (int64_t i = 0; i < floats.size(); ++i) {
    if (!std::isfinite(x[i])) fail("can't quantise the {} at offset {}", x[i], i);
    largest[slices.of(i)] = std::max(largest[slices.of(i)], std::abs(x[i]));
  }
  for (int64_t i = 0; i < floats.size(); ++i) {
    Scalar::from_int(dtype, std::lround(double{x[i]} / largest[slices.of(i)] * levels))
        .store(result.values.data() + i * size_of(dtype));
  }
  return result;
}

Tensor dequantize(const Quantized& quantized) {
  const StandardFloatMode mode;
  const double levels = levels_of(quantized.values.dtype());
  const Slices slices(quantized.values, quantized.axis);
  const Tensor largest = aligned(convert(quantized.largest, DType::kF32));
  if (largest.size() != slices.count)
    fail("there are {} largest magnitudes for {} slices", largest.size(), slices.count);
  Tensor result = convert(quantized.values, DType::kF32);
  int64_t i = 0;
  for (float& x : result.elements<float>())
    x = static_cast<float>(x / levels * largest.elements<float>()[slices.of(i++)]);
  return result;
}

}  // namespace cinter
