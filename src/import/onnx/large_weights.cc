#include "import/onnx/large_weights.h"

#include "import/onnx/wire.h"

namespace cinter::onnx_import {

std::optional<SplitModel> leave_large_weights(std::span<const std::byte> bytes) {
  enum Field : std::uint8_t { kModelGraph = 7, kGraphInitializer = 5, kTensorRawData = 9 };
  SplitModel split;
  int position = -1;
  const auto of_raw_data = [&](std::string_view data) -> Encoded {
    // Of a field that is given twice, the last counts.
    split.raw_data.erase(position);
    if (std::ssize(data) < kLargeWeightBytes) return std::string(data);
    split.raw_data[position] = std::as_bytes(std::span(data));
    return "";
  };
  const auto of_initializer = [&](std::string_view tensor) {
    ++position;
    return rewrite_field(tensor, kTensorRawData, of_raw_data);
  };
  Encoded message = rewrite_field({reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                                  kModelGraph, [&](std::string_view graph) {
                                    return rewrite_field(graph, kGraphInitializer, of_initializer);
                                  });
  if (!message) return std::nullopt;
  split.message = *std::move(message);
  return split;
}

}  // namespace cinter::onnx_import
