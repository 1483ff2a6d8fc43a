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

/// The lanes of a vector, as a few runs of neighbouring places.
struct Runs {
  struct Run {
    Dim start;
    int length;
  };
  std::vector<Run> runs;
  std::vector<int> places;  ///< Of each lane, in the runs laid end to end.
};

/// The runs that `position` covers while `axis` goes through `lanes` values from `first` on, if
/// they are two, or four long on average. `i + 96 * (i / 32)`, which joins heads, has two in 64
/// lanes. So has `i / 2 + 58 * (i % 2)`, which shuffles channels.
[[nodiscard]] std::optional<Runs> runs_in(const Dim& position, const Symbol& axis, const Dim& first,
                                          int lanes);

}  // namespace cinter::loop
