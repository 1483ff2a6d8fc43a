#pragma once

#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "import/paddle/call.h"

namespace cinter::paddle_import {

/// The tensors of each of an op's first results.
struct Outputs {
  Outputs(Value value) : slots{{value}} {}
  /// One result, which is a list.
  Outputs(Values list) : slots{std::move(list)} {}
  Outputs(std::vector<Values> slots) : slots(std::move(slots)) {}

  std::vector<Values> slots;
};

/// How to convert one op. Its operands and results are named in the order that JSON has them in.
struct Converter {
  std::string_view op;
  Outputs (*convert)(Call&);
  std::string_view operands = "x";
  std::string_view results = "out";
};

// Each part of the table stands at the end of the file that holds its functions.
using Converters = std::span<const Converter>;
[[nodiscard]] Converters array_converters();
[[nodiscard]] Converters control_converters();
[[nodiscard]] Converters creation_converters();
[[nodiscard]] Converters detection_converters();
[[nodiscard]] Converters elementwise_converters();
[[nodiscard]] Converters image_converters();
[[nodiscard]] Converters indexing_converters();
[[nodiscard]] Converters layer_converters();
[[nodiscard]] Converters reduction_converters();
[[nodiscard]] Converters shape_converters();

/// All of it, by op.
[[nodiscard]] const std::map<std::string_view, Converter>& converters();

}  // namespace cinter::paddle_import
