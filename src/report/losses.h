#pragma once

#include <span>

#include "cinter/check.h"
#include "report/profile_text.h"

namespace cinter::report {

/// An infinite error is null, as JSON has no such number.
[[nodiscard]] Json to_json(std::span<const PrecisionLoss> losses);

}  // namespace cinter::report
