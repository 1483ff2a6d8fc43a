#pragma once

#include <string>
#include <string_view>

#include "devices/cuda_context.h"

namespace cinter::devices::cuda {

/// The machine code of CUDA C++, for the device of `context`.
[[nodiscard]] std::string compile(std::string_view source, const Context& context);

}  // namespace cinter::devices::cuda
