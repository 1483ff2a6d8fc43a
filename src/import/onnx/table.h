#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "import/onnx/call.h"

namespace cinter::onnx_import {

inline constexpr int kOldestOpset = 7;
inline constexpr int kNewestOpset = 29;

/// A node's results. It may leave out later ones, and then a node that names them is refused.
struct Outputs {
  Outputs(Value value) : items{value} {}
  Outputs(const std::vector<Value>& values) : items(values.begin(), values.end()) {}
  Outputs(Sequence sequence) : items{std::move(sequence)} {}
  Outputs(Items items) : items(std::move(items)) {}

  Items items;
};

/// How to convert one op, over a range of the default domain's opsets.
struct Converter {
  std::string_view op;
  Outputs (*convert)(Call&);
  int since = kOldestOpset;
  int until = kNewestOpset;
};

// Each part of the table stands at the end of the file that holds its functions.
using Converters = std::span<const Converter>;
[[nodiscard]] Converters elementwise_converters();
[[nodiscard]] Converters shape_converters();
[[nodiscard]] Converters conversion_converters();
[[nodiscard]] Converters quantized_converters();
[[nodiscard]] Converters control_converters();
[[nodiscard]] Converters sequence_converters();
[[nodiscard]] Converters recurrent_converters();
[[nodiscard]] Converters random_converters();
[[nodiscard]] Converters indexing_converters();
[[nodiscard]] Converters reduction_converters();
[[nodiscard]] Converters layer_converters();
[[nodiscard]] Converters transformer_converters();
[[nodiscard]] Converters microsoft_attention_converters();
[[nodiscard]] Converters microsoft_layer_converters();
[[nodiscard]] Converters microsoft_image_converters();
[[nodiscard]] Converters microsoft_block_converters();
[[nodiscard]] Converters microsoft_quantized_converters();
[[nodiscard]] Converters image_converters();
[[nodiscard]] Converters resize_converters();
[[nodiscard]] Converters detection_converters();
[[nodiscard]] Converters signal_converters();
[[nodiscard]] Converters loss_converters();

/// All the parts, in order.
[[nodiscard]] const std::vector<Converter>& converters();

/// Null if the op is not supported at that opset.
[[nodiscard]] const Converter* find_converter(std::string_view op, int64_t opset);

/// Converts the node as the op of the default domain that it extends.
[[nodiscard]] std::vector<Value> convert_as(std::string_view op, Call& call);

}  // namespace cinter::onnx_import
