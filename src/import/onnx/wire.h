#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace cinter::onnx_import {

/// An encoded protobuf message, or none where it is damaged.
using Encoded = std::optional<std::string>;

/// `message`, with what `change` makes of each string or message in the field of that number.
[[nodiscard]] Encoded rewrite_field(std::string_view message, int field,
                                    const std::function<Encoded(std::string_view)>& change);

}  // namespace cinter::onnx_import
