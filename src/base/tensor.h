#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "cinter/scalar.h"
#include "cinter/tensor.h"

namespace cinter {

/// The most bytes in one tensor.
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 46;
/// The most memory that a few bytes of a file (a splat constant, say) may expand to while it loads.
inline constexpr int64_t kMaxConjuredBytes = int64_t{256} << 20;

/// The elements in a tensor of this shape. A negative size, or too many bytes, is an error.
[[nodiscard]] int64_t checked_size(DType dtype, std::span<const int64_t> shape);
[[nodiscard]] inline int64_t checked_bytes(DType dtype, std::span<const int64_t> shape) {
  return checked_size(dtype, shape) * size_of(dtype);
}

/// The element at a row-major position.
[[nodiscard]] Scalar element(const Tensor& tensor, int64_t position);

/// The index of a row-major position.
[[nodiscard]] std::vector<int64_t> index_at(int64_t position, std::span<const int64_t> shape);

/// `tensor`, or a copy of it if its elements are not aligned, as those in a file need not be.
[[nodiscard]] Tensor aligned(Tensor tensor);

/// `tensor`, or for bools a copy with each byte 0 or 1. Other programs take any non-zero byte as
/// true, but kernels rely on 1.
[[nodiscard]] Tensor with_plain_bools(const Tensor& tensor);

[[nodiscard]] inline std::span<const std::byte> bytes_of(const Tensor& tensor) {
  return {tensor.data(), static_cast<std::size_t>(tensor.bytes())};
}
[[nodiscard]] inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

/// A tensor of rank 0.
[[nodiscard]] Tensor scalar_tensor(const Scalar& value);

/// As in `f32[2, 3]`.
[[nodiscard]] std::string describe(DType dtype, std::span<const int64_t> shape);

}  // namespace cinter
