#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cinter {

/// A custom call that a device's library runs, such as cuBLASLt or cuDNN. Its operands are the two
/// of a contraction, and maybe a bias. Their types and its result's tell the sizes and the dtypes,
/// and its name tells the rest, as in "library_product_transposed_relu" or
/// "library_convolution_2_2_1_1".
struct LibraryCall {
  /// Of [images, height, width, channels] by [filters, height, width, channels]. Otherwise it is a
  /// matmul of [m, k] by [k, n], or a batch of those.
  bool convolves = false;
  bool is_b_transposed = false;  ///< The matmul's right operand is [n, k].
  bool relu = false;
  std::array<std::int64_t, 2> strides = {1, 1};
  std::array<std::int64_t, 2> padding = {0, 0};

  [[nodiscard]] std::string name() const;
  /// Nothing for the name of another op.
  [[nodiscard]] static std::optional<LibraryCall> named(std::string_view name);
};

}  // namespace cinter
