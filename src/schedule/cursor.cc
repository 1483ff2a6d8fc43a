#include "schedule/cursor.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"

namespace cinter::te {
namespace {

template <class Relation>
const Relation* find(const std::vector<Relation>& relations, Symbol Relation::* role,
                     const Symbol& index) {
  const auto found = std::ranges::find(relations, index, role);
  return found == relations.end() ? nullptr : &*found;
}

Dim known(const std::optional<Dim>& dim) {
  if (!dim) internal_error("an extent is needed before its loops are entered");
  return *dim;
}

}  // namespace

Cursor::Cursor(const Nest& stage, const Box& box) : stage_(&stage) {
  for (std::size_t i = 0; i < box.size(); ++i) box_.emplace(stage.axes[i], box[i]);
  for (const Symbol& axis : stage.reduction.axes)
    box_.emplace(axis, Interval{0, axis.extent() - 1});
}

Cursor Cursor::entering(const Symbol& loop, const Dim& value) const {
  Cursor inside = *this;
  inside.entered_[loop] = value;
  return inside;
}

Cursor Cursor::assuming(const Symbol& loop, const Dim& extent) const {
  Cursor narrowed = *this;
  narrowed.assumed_[loop] = extent;
  return narrowed;
}

std::optional<Dim> Cursor::extent(const Symbol& index) const {
  if (is_assumed(index)) return assumed_.at(index);
  if (box_.contains(index)) return box_.at(index).extent();
  if (const Fuse* fuse = find(stage_->fuses, &Fuse::whole, index)) {
    const std::optional<Dim> outer = extent(fuse->outer);
    const std::optional<Dim> inner = extent(fuse->inner);
    return outer && inner ? std::optional(*outer * *inner) : std::nullopt;
  }
  const Split* as_outer = find(stage_->splits, &Split::outer, index);
  const Split& split = as_outer ? *as_outer : *find(stage_->splits, &Split::inner, index);
  const std::optional<Dim> whole = extent(split.whole);
  if (!whole) return std::nullopt;
  if (as_outer) return ceil_div(*whole, split.factor);
  if (divide_exactly(*whole, split.factor)) return Dim(split.factor);
  if (!is_exact(split) || range_of(*whole).hi <= split.factor) return min(*whole, split.factor);
  const std::optional<Dim> outer = value(split.outer);
  return outer ? std::optional(min(*whole - *outer * split.factor, split.factor)) : std::nullopt;
}

Dim Cursor::limit(const Symbol& index) const {
  if (box_.contains(index)) return invariant_bound(box_.at(index).extent(), index.extent());
  if (const Fuse* fuse = find(stage_->fuses, &Fuse::whole, index)) {
    return limit(fuse->outer) * limit(fuse->inner);
  }
  if (const Split* split = find(stage_->splits, &Split::outer, index)) {
    return ceil_div(limit(split->whole), split->factor);
  }
  const Split& split = *find(stage_->splits, &Split::inner, index);
  return std::min(range_of(limit(split.whole)).hi, split.factor);
}

std::optional<Dim> Cursor::value(const Symbol& index) const {
  if (entered_.contains(index)) return entered_.at(index);
  if (const Split* split = find(stage_->splits, &Split::whole, index)) {
    const std::optional<Dim> outer = value(split->outer);
    const std::optional<Dim> inner = value(split->inner);
    return outer && inner ? std::optional(*outer * split->factor + *inner) : std::nullopt;
  }
  const Fuse* as_outer = find(stage_->fuses, &Fuse::outer, index);
  const Fuse* fuse = as_outer ? as_outer : find(stage_->fuses, &Fuse::inner, index);
  const std::optional<Dim> whole = fuse ? value(fuse->whole) : std::nullopt;
  if (!whole) return std::nullopt;
  const Dim inner_extent = known(extent(fuse->inner));
  const Dim outer = extent(fuse->outer) == Dim(1) ? 0 : floor_div(*whole, inner_extent);
  return as_outer ? outer : *whole - outer * inner_extent;
}

Interval Cursor::remaining(const Symbol& index) const {
  const Dim last = known(extent(index)) - 1;
  const Split* split = find(stage_->splits, &Split::whole, index);
  if (!split) {
    const std::optional<Dim> here = value(index);
    return here ? Interval{*here, *here} : Interval{0, last};
  }
  const Interval outer = remaining(split->outer);
  const Dim first = outer.lo * split->factor;
  if (!value(split->outer)) {
    const bool untouched = first == 0 && outer.extent() == extent(split->outer);
    return {first,
            untouched ? last : max(min((outer.hi + 1) * split->factor - 1, last), first - 1)};
  }
  const Interval inner = remaining(split->inner);
  const Interval tile{first + inner.lo, first + inner.hi};
  return is_exact(*split) ? tile : Interval{tile.lo, max(min(tile.hi, last), tile.lo - 1)};
}

std::map<Symbol, Interval> Cursor::remaining() const {
  std::map<Symbol, Interval> intervals;
  for (const auto& [axis, interval] : box_) {
    const Interval part = remaining(axis);
    intervals.emplace(axis, Interval{interval.lo + part.lo, interval.lo + part.hi});
  }
  return intervals;
}

Substitution Cursor::point() const {
  Substitution point;
  for (const auto& [axis, interval] : box_) {
    const std::optional<Dim> here = value(axis);
    point.emplace(axis, interval.lo + (here ? *here : remaining(axis).lo));
  }
  return point;
}

std::vector<Dim> Cursor::overruns() const {
  std::vector<Dim> margins;
  for (const Split& split : stage_->splits) {
    if (is_exact(split)) continue;
    const std::optional<Dim> here = value(split.whole);
    if (!here) continue;
    const Dim margin = known(extent(split.whole)) - 1 - *here;
    if (!provably_le(0, margin)) margins.push_back(margin);
  }
  return margins;
}

const Split* Cursor::exact_split(const Symbol& outer, const Symbol& inner) const {
  const Split* split = find(stage_->splits, &Split::outer, outer);
  return split && split->inner == inner && is_exact(*split) ? split : nullptr;
}

std::vector<int> Cursor::depths_of(const Symbol& index) const {
  if (const Split* split = find(stage_->splits, &Split::whole, index)) {
    std::vector<int> depths = depths_of(split->outer);
    for (const int depth : depths_of(split->inner)) depths.push_back(depth);
    return depths;
  }
  for (const Fuse& fuse : stage_->fuses) {
    if (fuse.outer == index || fuse.inner == index) return depths_of(fuse.whole);
  }
  return {stage_->depth_of(index)};
}

bool Cursor::is_exact(const Split& split) const {
  const std::vector<int> inner = depths_of(split.inner);
  const int first_inner = std::ranges::min(inner);
  // Tasks are numbered over a rectangular grid, so a parallel loop's extent can't shrink.
  return std::ranges::max(depths_of(split.outer)) < first_inner &&
         stage_->loops[first_inner].kind != loop::LoopKind::kParallel;
}

std::set<int64_t> remainders(const Dim& dim, int64_t modulus) {
  constexpr int64_t kLargestModulus = 64;  // The time grows with its square.
  const auto reduce = [&](int64_t x) { return (x % modulus + modulus) % modulus; };
  std::set<int64_t> sums = {reduce(dim.offset())};
  for (const Term& term : dim.terms()) {
    const Atom& atom = *term.factors.front();
    std::set<int64_t> factors;
    if (term.factors.size() == 1 &&
        (atom.kind == Atom::Kind::kMin || atom.kind == Atom::Kind::kMax)) {
      factors = remainders(atom.a, modulus);
      factors.merge(remainders(atom.b, modulus));
    } else if (term.factors.size() == 1 && atom.kind == Atom::Kind::kFloorDiv &&
               atom.b.is_constant() && atom.b.value() <= kLargestModulus / modulus) {
      for (const int64_t x : remainders(atom.a, modulus * atom.b.value()))
        factors.insert(x / atom.b.value());
    } else {
      for (int64_t x = 0; x < modulus; ++x) factors.insert(x);
    }
    std::set<int64_t> next;
    for (const int64_t sum : sums) {
      for (const int64_t x : factors) next.insert(reduce(sum + reduce(term.coefficient) * x));
    }
    sums = std::move(next);
  }
  return sums;
}

std::vector<int64_t> possible_extents(const Dim& extent, int64_t limit) {
  if (limit == 0) return {0};
  const std::set<int64_t> left = remainders(extent, limit);
  std::vector<int64_t> extents;
  for (int64_t n = limit; n >= 0; --n) {
    if (!left.contains(n % limit)) continue;
    if ((n == limit && provably_le(extent, n - 1)) || (n == 0 && provably_le(1, extent))) continue;
    extents.push_back(n);
  }
  return extents;
}

Dim invariant_bound(const Dim& extent, const Dim& whole) {
  if (std::ranges::none_of(symbols_in(extent), &Symbol::is_index)) return extent;
  // A larger bound only comes from the default range of symbols, and is far too loose.
  constexpr int64_t kLargestTile = 1 << 20;
  const int64_t most = range_of(extent).hi;
  if (most < std::min(range_of(whole).hi, kLargestTile)) return std::max<int64_t>(most, 0);
  // Ranges miss that the index cancels in a tile that is cut short: min(8i + 7, n) - 8i.
  constexpr int64_t kLargestToProve = 256;
  if (!provably_le(extent, kLargestToProve)) return whole;
  int64_t bound = kLargestToProve;
  for (int64_t step = bound / 2; step > 0; step /= 2) {
    if (provably_le(extent, bound - step)) bound -= step;
  }
  return bound < range_of(whole).hi ? Dim(bound) : whole;
}

}  // namespace cinter::te
