// The non-polynomial operations: floor division, minimum, maximum and broadcast. Each becomes an
// atom only where algebra and bounds can't remove it. With j < 4, floor_div(4 * i + j, 4) is just
// i, and min(j, 4) is j.

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/dim.h"
#include "base/dim_bounds.h"
#include "base/error.h"

namespace cinter {
namespace {

using Kind = Atom::Kind;

int64_t floor_div(int64_t a, int64_t b) {
  b = std::max<int64_t>(b, 1);
  return a / b - (a % b < 0 ? 1 : 0);
}

Range atom_range(Kind kind, Range a, Range b) {
  switch (kind) {
    case Kind::kFloorDiv:
      return {a.lo == INT64_MIN ? a.lo : floor_div(a.lo, a.lo < 0 ? b.lo : b.hi),
              a.hi == INT64_MAX ? a.hi : floor_div(a.hi, a.hi < 0 ? b.hi : b.lo)};
    case Kind::kMin: return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case Kind::kMax: return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    case Kind::kBroadcast: return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)};
    case Kind::kSymbol: break;
  }
  internal_error("a symbol has no operands");
}

Dim make_atom(Kind kind, Dim a, Dim b) {
  Atom atom;
  atom.kind = kind;
  atom.range = atom_range(kind, range_of(a), range_of(b));
  if (atom.range.lo == atom.range.hi) return atom.range.lo;
  for (const Dim* operand : {&a, &b}) {
    for (const Term& term : operand->terms()) {
      atom.newest = std::max(atom.newest, term.factors.back()->newest);
      for (const AtomPtr& inner : term.factors) atom.depth = std::max(atom.depth, inner->depth + 1);
    }
  }
  if (atom.depth >= kMaxDimDepth) fail("a size is nested more than {} deep", kMaxDimDepth);
  if (kind != Kind::kFloorDiv && DimOrder()(a, b)) std::swap(a, b);
  atom.a = std::move(a);
  atom.b = std::move(b);
  return Dim(std::make_shared<const Atom>(std::move(atom)));
}

/// `a` as `coefficient * b + rest`, where the terms that `b` divides go to the coefficient.
Linear multiples_of(const Dim& a, const Dim& b) {
  if (const std::optional<Dim> quotient = divide_exactly(a, b)) return {*quotient, 0};
  Dim quotient = b.is_constant() ? floor_div(a.offset(), b.value()) : 0;
  if (b.is_constant() || (b.terms().size() == 1 && b.offset() == 0)) {
    for (const Term& term : a.terms()) quotient += divide_exactly(Dim({term}, 0), b).value_or(0);
  } else {
    // A sum divides no single term, but may divide all that multiplies one index.
    for (const Symbol& symbol : symbols_in(a)) {
      const std::optional<Dim> stride = stride_in(a - quotient * b, symbol);
      if (symbol.is_index() && stride) quotient += divide_exactly(*stride, b).value_or(0) * symbol;
    }
  }
  return {quotient, a - quotient * b};
}

bool provably_below(const Dim& a, const Dim& b) {
  return provably_le(a + 1, b) && provably_le(0, a);
}

/// Whether `dim` subtracts a quotient, as a remainder does.
bool has_remainder(const Dim& dim) {
  return std::ranges::any_of(dim.terms(), [](const Term& term) {
    return term.coefficient < 0 &&
           std::ranges::count(term.factors, Kind::kFloorDiv, &Atom::kind) > 0;
  });
}

/// Whether `whole` is `part`, or a broadcast that already includes it.
bool absorbs(const Dim& whole, const Dim& part) {
  if (whole == part) return true;
  const AtomPtr atom = whole.as_atom();
  return atom && atom->kind == Kind::kBroadcast &&
         (absorbs(atom->a, part) || absorbs(atom->b, part));
}

}  // namespace

Dim floor_div(const Dim& a, const Dim& b) {
  if (b == 0 || b == 1) return a;
  if (a.is_constant() && b.is_constant()) return floor_div(a.value(), b.value());
  auto [quotient, rest] = multiples_of(a, b);
  if (rest == 0 || provably_below(rest, b)) return quotient;
  // The terms of a remainder are far larger than their sum. Products and sums of them may wrap
  // harmlessly in a kernel, but a division may not, so they are divided together or not at all.
  const bool is_delicate = has_remainder(a);
  if (is_delicate) std::tie(quotient, rest) = std::pair(Dim(), a);
  if (!b.is_constant()) return quotient + make_atom(Kind::kFloorDiv, rest, b);

  for (const Term& term : rest.terms()) {
    // (g x + y) / (g d) is x / d, where y is in [0, g).
    if (const int64_t g = std::gcd(term.coefficient, b.value()); g > 1) {
      const auto [x, y] = multiples_of(rest, g);
      if (provably_below(y, g)) return quotient + floor_div(x, Dim(b.value() / g));
    }
    // (x / c + y) / b is (x + c y) / (c b).
    const AtomPtr inner = Dim({term}, 0).as_atom();
    if (!is_delicate && inner && inner->kind == Kind::kFloorDiv && inner->b.is_constant()) {
      return quotient + floor_div(inner->a + (rest - Dim(inner)) * inner->b, inner->b * b);
    }
  }
  return quotient + make_atom(Kind::kFloorDiv, rest, b);
}

bool divides_a_remainder(const Dim& dim) {
  const auto does = [](const AtomPtr& atom) {
    return atom->kind == Kind::kFloorDiv && has_remainder(atom->a);
  };
  return std::ranges::any_of(
      dim.terms(), [&](const Term& term) { return std::ranges::any_of(term.factors, does); });
}

Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }

Dim mod(const Dim& a, const Dim& b) { return a - b * floor_div(a, b); }

Dim min(const Dim& a, const Dim& b) {
  if (provably_le(a, b)) return a;
  if (provably_le(b, a)) return b;
  return make_atom(Kind::kMin, a, b);
}

Dim max(const Dim& a, const Dim& b) {
  if (provably_le(b, a)) return a;
  if (provably_le(a, b)) return b;
  return make_atom(Kind::kMax, a, b);
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == 1 || absorbs(b, a)) return b;
  if (b == 1 || absorbs(a, b) || !may_be(a, 1)) return a;
  if (!may_be(b, 1)) return b;
  return make_atom(Kind::kBroadcast, a, b);
}

Dim combine(Kind kind, const Dim& a, const Dim& b) {
  switch (kind) {
    case Kind::kFloorDiv: return floor_div(a, b);
    case Kind::kMin: return min(a, b);
    case Kind::kMax: return max(a, b);
    case Kind::kBroadcast: return broadcast(a, b);
    case Kind::kSymbol: break;
  }
  internal_error("a symbol has no operands");
}

}  // namespace cinter
