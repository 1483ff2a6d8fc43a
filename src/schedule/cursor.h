#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/dim_bounds.h"
#include "schedule/nest.h"

namespace cinter::te {

/// An interval for each axis of a tensor.
using Box = std::vector<Interval>;

/// A position inside a stage's loop nest: the box that the nest covers, and the loops entered so
/// far. It inverts the splits and fuses, to give the extents of the other loops and the part of
/// each axis that is still to be computed.
///
/// A split is *exact* if its outer loops all enclose its inner ones. The inner extent then shrinks
/// for the tail, so nothing is computed twice and no bounds test is needed. If 10 is split by 4,
/// the inner extent is min(10 - 4 * outer, 4). Any other split needs the tests from `overruns`.
class Cursor {
 public:
  Cursor(const Nest& stage, const Box& box);

  [[nodiscard]] const Nest& stage() const { return *stage_; }

  [[nodiscard]] Cursor entering(const Symbol& loop, const Dim& value) const;
  /// For code that only runs when `loop` has this extent.
  [[nodiscard]] Cursor assuming(const Symbol& loop, const Dim& extent) const;
  [[nodiscard]] bool is_assumed(const Symbol& loop) const { return assumed_.contains(loop); }

  /// Nothing while it depends on a loop that is yet to be entered.
  [[nodiscard]] std::optional<Dim> extent(const Symbol& index) const;
  /// A bound on the extent that holds throughout the nest.
  [[nodiscard]] Dim limit(const Symbol& index) const;
  /// Nothing until all the loops that make up `index` are entered.
  [[nodiscard]] std::optional<Dim> value(const Symbol& index) const;

  /// The interval that each axis, reduction axes included, still has to cover.
  [[nodiscard]] std::map<Symbol, Interval> remaining() const;
  /// The start of each of those intervals.
  [[nodiscard]] Substitution point() const;

  /// For each inexact split, an index that is negative where the entered loops pass the end of the
  /// axis.
  [[nodiscard]] std::vector<Dim> overruns() const;

  /// The exact split whose loops are just these two, or null.
  [[nodiscard]] const Split* exact_split(const Symbol& outer, const Symbol& inner) const;

 private:
  [[nodiscard]] std::vector<int> depths_of(const Symbol& index) const;
  [[nodiscard]] bool is_exact(const Split& split) const;
  [[nodiscard]] Interval remaining(const Symbol& index) const;

  const Nest* stage_;
  std::map<Symbol, Interval> box_;
  std::map<Symbol, Dim> entered_;
  std::map<Symbol, Dim> assumed_;
};

/// The possible values of `dim` modulo `modulus`.
[[nodiscard]] std::set<int64_t> remainders(const Dim& dim, int64_t modulus);

/// The values from 0 to `limit` that `extent` may take, greatest first.
[[nodiscard]] std::vector<int64_t> possible_extents(const Dim& extent, int64_t limit);

/// A bound on `extent` that mentions no index, given one such bound, `whole`.
[[nodiscard]] Dim invariant_bound(const Dim& extent, const Dim& whole);

}  // namespace cinter::te
