#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cinter/tensor.h"

namespace cinter {

/// The name of the custom call.
inline constexpr std::string_view kAssertTrue = "assert_true";

/// Throws a mismatch, or with `only_warning` prints it.
void raise_mismatch(const std::string& message, bool only_warning);

/// What `op::AssertTrue` does. `operands` are the condition and the evidence.
void assert_true(std::span<const Tensor> operands, const std::string& message, bool only_warning);

}  // namespace cinter
