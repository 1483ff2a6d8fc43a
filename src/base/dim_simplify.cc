#include "base/dim_simplify.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/dim_bounds.h"

namespace cinter {
namespace {

using Kind = Atom::Kind;

/// Holds any size times any slope.
using Wide = __int128;
constexpr int64_t kSteepest = 1 << 10;
constexpr int64_t kFarthest = int64_t{1} << 40;

/// The first, unless the second has fewer atoms.
Dim simpler(const Dim& a, const Dim& b) { return complexity(b) < complexity(a) ? b : a; }

/// The minimum or maximum that `term` is a multiple of, or null.
const Atom* extreme_in(const Term& term) {
  const Atom& atom = *term.factors.front();
  const bool is_one =
      term.factors.size() == 1 && (atom.kind == Kind::kMin || atom.kind == Kind::kMax);
  return is_one ? &atom : nullptr;
}

int count_extremes(const Dim& dim) {
  int count = 0;
  for (const Term& term : dim.terms()) {
    if (const Atom* atom = extreme_in(term))
      count += 1 + count_extremes(atom->a) + count_extremes(atom->b);
  }
  return count;
}

/// What the innermost extreme of `atom` compares with a constant, in lowest terms.
Dim variable_of(const Atom& atom) {
  for (const Dim* operand : {&atom.a, &atom.b}) {
    for (const Term& term : operand->terms()) {
      if (const Atom* inner = extreme_in(term)) return variable_of(*inner);
    }
  }
  const Dim gap = atom.a - atom.b;
  int64_t scale = 0;
  for (const Term& term : gap.terms()) scale = std::gcd(scale, term.coefficient);
  if (scale == 0) return 0;
  return divide_exactly(gap - gap.offset(), gap.terms().front().coefficient < 0 ? -scale : scale)
      .value();
}

/// A piecewise-linear function on a range of integers, stored as its values at both ends and at
/// each breakpoint (corner) between.
class Polyline {
 public:
  Polyline(Range domain, int64_t slope, int64_t offset) {
    for (const Wide x : {domain.lo, domain.hi}) points_.emplace(x, x * slope + offset);
  }

  [[nodiscard]] Polyline plus(const Polyline& other, int64_t times) const {
    return {corners_with(other), [&](Wide x) { return at(x) + times * other.at(x); }};
  }

  [[nodiscard]] Polyline extreme(Kind kind, const Polyline& other) const {
    std::set<Wide> places = corners_with(other);
    const auto gap = [&](Wide x) { return at(x) - other.at(x); };
    // Where the two cross between integers, both of those are corners.
    const std::vector<Wide> known(places.begin(), places.end());
    for (std::size_t i = 1; i < known.size(); ++i) {
      const Wide x = known[i - 1];
      if ((gap(x) < 0) == (gap(known[i]) < 0)) continue;
      const Wide before = x + gap(x) / (gap(x) - gap(x + 1));
      places.insert({before, std::min(before + 1, known[i])});
    }
    return {places, [&](Wide x) {
              return kind == Kind::kMin ? std::min(at(x), other.at(x))
                                        : std::max(at(x), other.at(x));
            }};
  }

  /// Whether each piece is `a * x + b` for an `a` and a `b` so small that nothing here overflows.
  [[nodiscard]] bool is_moderate() const {
    for (auto point = points_.begin(); std::next(point) != points_.end(); ++point) {
      const auto [slope, offset] = piece_after(point);
      if (std::max(slope, -slope) > kSteepest || std::max(offset, -offset) > kFarthest)
        return false;
    }
    return true;
  }

  /// `straight` plus this function of `variable`.
  [[nodiscard]] Dim formula(const Dim& variable, Dim straight) const {
    // Each corner, with what the slope gains there.
    std::vector<std::pair<int64_t, int64_t>> bends;
    for (auto point = std::next(points_.begin()); std::next(point) != points_.end(); ++point) {
      const Wide gain = piece_after(point).slope - piece_after(std::prev(point)).slope;
      if (gain != 0) bends.emplace_back(point->first, gain);
    }
    const auto [slope, offset] = piece_after(points_.begin());
    straight += variable * static_cast<int64_t>(slope) + static_cast<int64_t>(offset);

    if (bends.size() == 2 && bends[0].second == -bends[1].second) {
      const auto [x, gain] = bends[0];
      return straight + min(max(variable - x, 0), bends[1].first - x) * gain;
    }
    Dim by_maxima = straight;
    Dim by_minima = straight;
    for (const auto& [x, gain] : bends) {
      by_maxima += max(variable - x, 0) * gain;
      by_minima += (variable - min(variable, x)) * gain;
    }
    return simpler(by_maxima, by_minima);
  }

 private:
  using Points = std::map<Wide, Wide>;
  struct Piece {
    Wide slope;
    Wide offset;
  };

  Polyline(const std::set<Wide>& places, const std::function<Wide(Wide)>& value) {
    for (const Wide x : places) points_.emplace(x, value(x));
  }

  static Piece piece_after(Points::const_iterator point) {
    const auto next = std::next(point);
    const Wide slope = (next->second - point->second) / (next->first - point->first);
    return {slope, point->second - slope * point->first};
  }

  [[nodiscard]] Wide at(Wide x) const {
    const auto left = std::prev(points_.upper_bound(x));
    return left->first == x ? left->second
                            : left->second + piece_after(left).slope * (x - left->first);
  }

  [[nodiscard]] std::set<Wide> corners_with(const Polyline& other) const {
    std::set<Wide> places;
    for (const Polyline* line : {this, &other}) {
      for (const auto& [x, y] : line->points_) places.insert(x);
    }
    return places;
  }

  Points points_;
};

/// A size as a polynomial without min or max, plus a piecewise-linear function of one variable.
struct Piecewise {
  Dim straight;
  Polyline bent;
};

/// Nothing unless the operands of each extreme differ by a function of `variable` alone.
std::optional<Piecewise> as_piecewise(const Dim& dim, const Dim& variable, Range domain) {
  Piecewise sum{dim, {domain, 0, 0}};
  for (const Term& term : dim.terms()) {
    const Atom* atom = extreme_in(term);
    if (atom == nullptr) continue;
    const std::optional<Piecewise> a = as_piecewise(atom->a, variable, domain);
    const std::optional<Piecewise> b = as_piecewise(atom->b, variable, domain);
    if (!a || !b || term.coefficient > kSteepest || term.coefficient < -kSteepest)
      return std::nullopt;
    const Dim gap = a->straight - b->straight;
    const std::optional<Dim> slope = divide_exactly(gap - gap.offset(), variable);
    if (!slope || !slope->is_constant()) return std::nullopt;
    const Polyline line(domain, slope->value(), gap.offset());
    if (!line.is_moderate()) return std::nullopt;
    // min(a, b) is b + min(a - b, 0).
    sum = {sum.straight - Dim({term}, 0) + b->straight * term.coefficient,
           sum.bent.plus(a->bent.plus(line, 1).extreme(atom->kind, b->bent), term.coefficient)};
    if (!sum.bent.is_moderate()) return std::nullopt;
  }
  return sum;
}

}  // namespace

int complexity(const Dim& dim) {
  int count = 0;
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) count += 1 + complexity(atom->a) + complexity(atom->b);
  }
  return count;
}

Dim simplified(const Dim& dim) {
  if (count_extremes(dim) < 2) return dim;
  std::map<Dim, std::vector<Term>, DimOrder> by_variable;
  for (const Term& term : dim.terms()) {
    if (const Atom* atom = extreme_in(term)) by_variable[variable_of(*atom)].push_back(term);
  }
  Dim result = dim;
  for (const auto& [variable, terms] : by_variable) {
    const Dim bent(terms, 0);
    const Range domain = range_of(variable);
    if (count_extremes(bent) < 2 || domain.lo == domain.hi) continue;
    if (const std::optional<Piecewise> parts = as_piecewise(bent, variable, domain))
      result = simpler(result, parts->bent.formula(variable, result - bent + parts->straight));
  }
  return result;
}

}  // namespace cinter
