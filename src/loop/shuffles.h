#pragma once

#include <optional>
#include <vector>

#include "base/dim.h"

namespace cinter::loop {

/// For each of `lanes` neighbouring places, the lane that has it, if `position` only puts the lanes
/// of a vector along `axis` in another order. `4 * (i % 2) + i / 2` over 8 gives 0, 2, 4, 6, 1, 3,
/// 5, 7.
[[nodiscard]] std::optional<std::vector<int>> shuffle_in(const Dim& position, const Symbol& axis,
                                                         int lanes);

}  // namespace cinter::loop
