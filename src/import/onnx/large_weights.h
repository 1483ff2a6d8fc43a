#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>

namespace cinter::onnx_import {

inline constexpr std::ptrdiff_t kLargeWeightBytes = 64 << 10;

/// A model's message in two parts, so that protobuf never copies the weights.
struct SplitModel {
  std::string message;  ///< It lacks the `raw_data` of the main graph's large initializers.
  std::map<int, std::span<const std::byte>> raw_data;  ///< By their positions in that graph.
};

/// Nothing if `bytes` are no message.
[[nodiscard]] std::optional<SplitModel> leave_large_weights(std::span<const std::byte> bytes);

}  // namespace cinter::onnx_import
