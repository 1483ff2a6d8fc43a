#pragma once

#include <span>
#include <vector>

#include "base/signature.h"
#include "cinter/model.h"

namespace cinter {

/// As users see ports: each size is a number, or a formula's text.
[[nodiscard]] std::vector<TensorInfo> describe(std::span<const Port> ports);

}  // namespace cinter
