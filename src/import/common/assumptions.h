#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/guard_error.h"
#include "cinter/shape.h"

namespace cinter::importing {

/// What one compilation takes for granted about the data.
///
/// Every value of a program has one rank, but in some models data decides it: the result of
/// `nonzero().squeeze()` is a scalar if there is one hit, and else a vector. So the importer asks a
/// *question*, "is this size 1?", goes on with the likely answer, and leaves a guard that checks
/// it. A run that breaks the guard is repeated on a program that was imported with the other
/// answer.
///
/// Questions are numbered in the order of the import. Which are asked depends on the answers so
/// far, so a set of answers is a path in a decision tree.
struct Assumptions {
  /// The questions that get their unlikely answer.
  std::set<int> unlikely = {};
  /// No size that a run computes for a reshape is 0 or -1, which have meanings of their own. Sizes
  /// stay far simpler with that.
  bool has_plain_reshapes = true;
  /// Makes a *probe*: a program that ends at this question, and whose one output says whether the
  /// answer is the unlikely one.
  std::optional<int> probe = std::nullopt;

  /// What to assume instead, if the guard that a run broke is one that checks these.
  [[nodiscard]] std::optional<Assumptions> revised(const Guard& broken) const;

  bool operator==(const Assumptions&) const = default;
};

/// The text of the guard on an answer.
[[nodiscard]] std::string describe_assumption(int question, std::string_view answer);

}  // namespace cinter::importing
