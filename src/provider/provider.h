#pragma once

#include <string>
#include <string_view>

/// Cinter as a plugin execution provider of ONNX Runtime.
namespace cinter::provider {

inline constexpr std::string_view kName = "CinterExecutionProvider";

/// One line on what Cinter took and left of the latest model that this thread made a session of.
/// Asking clears it.
[[nodiscard]] std::string take_report();

}  // namespace cinter::provider
