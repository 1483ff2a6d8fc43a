#pragma once

#include <cstdint>
#include <span>

#include "base/dim.h"

namespace cinter {

/// Constant bounds by interval arithmetic: quick, but blind to a symbol that occurs twice.
[[nodiscard]] Range range_of(const Dim& dim);

/// True only if `a <= b` for all values of the symbols, with each index inside its extent.
/// False means that no proof was found.
[[nodiscard]] bool provably_le(const Dim& a, const Dim& b);

/// False only if `dim` never takes `value`.
[[nodiscard]] bool may_be(const Dim& dim, int64_t value);

/// Inclusive symbolic bounds.
struct Interval {
  Dim lo;
  Dim hi;

  [[nodiscard]] Dim extent() const { return hi - lo + 1; }
};

/// Bounds on `dim` while each given symbol ranges over its interval and the others are fixed. They
/// are exact where `dim` is linear in the given symbols.
[[nodiscard]] Interval interval_of(const Dim& dim, const std::map<Symbol, Interval>& moving);

/// A new symbol like `size`, which the two functions below take to be about `likely`.
[[nodiscard]] Symbol with_likely_value(const Symbol& size, int64_t likely);

/// A guess at the typical value of `dim`. It only guides heuristics, and no result relies on it.
[[nodiscard]] int64_t estimate(const Dim& dim);

/// What an open size is taken to be where nothing tells.
inline constexpr int64_t kMiddlingSize = 64;

/// The value of `dim` where each open size comes to about `usual`, once it has been divided as it
/// is there. For a size with a likely value, that value is middling, half of it is the smallest,
/// and a large `usual` is never less than it says. It never overflows.
[[nodiscard]] double value_if_sizes_are(const Dim& dim, double usual);

}  // namespace cinter
