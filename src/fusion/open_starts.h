#pragma once

#include <optional>

#include "graph/program.h"

namespace cinter::fusion {

/// A group whose slices of its inputs start at symbols. An unrolled loop reads x[0], x[1], x[2] and
/// so on, in groups that are otherwise alike, and this one stands for them all. Such a start only
/// moves a pointer, so the kernel is no slower.
struct OpenStarts {
  Program group;
  Substitution starts;  ///< What the symbols were.
};

/// Nothing if the group has no such slice.
[[nodiscard]] std::optional<OpenStarts> with_open_starts(const Program& group);

}  // namespace cinter::fusion
