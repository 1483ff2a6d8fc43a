#include "base/dim_bounds.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace cinter {
namespace {

using Kind = Atom::Kind;

bool is_unbounded(int64_t end) { return end == INT64_MIN || end == INT64_MAX; }

int64_t saturating_mul(int64_t a, int64_t b) {
  int64_t result = 0;
  if (a == 0 || b == 0) return 0;
  if (is_unbounded(a) || is_unbounded(b) || __builtin_mul_overflow(a, b, &result)) {
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  }
  return result;
}

Range operator*(Range a, Range b) {
  const auto [lo, hi] = std::minmax({saturating_mul(a.lo, b.lo), saturating_mul(a.lo, b.hi),
                                     saturating_mul(a.hi, b.lo), saturating_mul(a.hi, b.hi)});
  return {lo, hi};
}

Range operator+(Range a, Range b) {
  const auto add = [](int64_t x, int64_t y, int64_t open) {
    int64_t sum = 0;
    return x == open || y == open || __builtin_add_overflow(x, y, &sum) ? open : sum;
  };
  return {add(a.lo, b.lo, INT64_MIN), add(a.hi, b.hi, INT64_MAX)};
}

/// Proves `dim >= 0` by replacing one atom after another with its worst-case bound. The newest goes
/// first, since the extent of an index can only mention older symbols. For i < n, it proves n - i -
/// 1 >= 0 by substituting n - 1 for i, which leaves 0.
class Prover {
 public:
  bool non_negative(const Dim& dim) {
    const Range range = range_of(dim);
    if (range.lo >= 0) return true;
    if (range.hi < 0 || --steps_left_ < 0 || near_overflow(dim)) return false;

    const AtomPtr atom = newest_atom(dim);
    const std::optional<Linear> parts = linear_in(dim, atom);
    if (!parts) return false;
    const Range sign = range_of(parts->coefficient);
    if (sign.lo < 0 && sign.hi > 0) return false;
    const bool rising = sign.lo >= 0;
    const auto holds_at = [&](const Dim& value) {
      return !near_overflow(value) && non_negative(parts->coefficient * value + parts->rest);
    };

    switch (atom->kind) {
      case Kind::kSymbol:
        if (rising) return holds_at(atom->range.lo);
        return holds_at(atom->extent ? *atom->extent - 1 : atom->range.hi);
      case Kind::kFloorDiv: {
        // Scaling by the divisor needs it positive. It is, wherever an index that it divides
        // exists.
        if (range_of(atom->b).lo < 1 && !divides_an_index(*atom)) return false;
        if (near_overflow(atom->a) || near_overflow(atom->b)) return false;
        const Dim worst = rising ? atom->a - atom->b + 1 : atom->a;
        // The sum is an integer, so it is enough that it exceeds -1.
        return non_negative(parts->coefficient * worst + (parts->rest + 1) * atom->b - 1) ||
               non_negative(parts->coefficient * worst + parts->rest * atom->b);
      }
      case Kind::kMin:
      case Kind::kMax:
        if (rising == (atom->kind == Kind::kMax)) return holds_at(atom->a) || holds_at(atom->b);
        return holds_at(atom->a) && holds_at(atom->b);
      case Kind::kBroadcast: return holds_at(atom->a) && holds_at(atom->b);
    }
    internal_error("unknown atom");
  }

 private:
  /// Keeps every product that a step forms inside 64 bits.
  static bool near_overflow(const Dim& dim) {
    const auto large = [](int64_t x) { return x > kMaxDim + 1 || x < -kMaxDim - 1; };
    return large(dim.offset()) || std::ranges::any_of(dim.terms(), large, &Term::coefficient);
  }

  static bool divides_an_index(const Atom& atom) {
    return std::ranges::any_of(symbols_in(atom.a), &Symbol::is_index);
  }

  /// Of two atoms that are equally new, one that contains the symbol beats the symbol itself.
  static AtomPtr newest_atom(const Dim& dim) {
    AtomPtr best;
    for (const Term& term : dim.terms()) {
      const AtomPtr& atom = term.factors.back();
      if (!best || std::pair(atom->newest, atom->kind) > std::pair(best->newest, best->kind)) {
        best = atom;
      }
    }
    return best;
  }

  int steps_left_ = 48;
};

Interval operator*(const Interval& a, const Interval& b) {
  if (a.lo == a.hi) {
    if (b.lo == b.hi || provably_le(0, a.lo)) return {a.lo * b.lo, a.lo * b.hi};
    if (provably_le(a.lo, 0)) return {a.lo * b.hi, a.lo * b.lo};
  } else if (b.lo == b.hi) {
    return b * a;
  }
  const Dim w = a.lo * b.lo;
  const Dim x = a.lo * b.hi;
  const Dim y = a.hi * b.lo;
  const Dim z = a.hi * b.hi;
  return {min(min(w, x), min(y, z)), max(max(w, x), max(y, z))};
}

Interval interval_of(const AtomPtr& atom, const std::map<Symbol, Interval>& moving) {
  if (atom->kind == Kind::kSymbol) {
    const auto found = moving.find(Symbol(atom));
    return found == moving.end() ? Interval{Dim(atom), Dim(atom)} : found->second;
  }
  const Interval a = interval_of(atom->a, moving);
  const Interval b = interval_of(atom->b, moving);
  const bool monotonic = atom->kind == Kind::kMin || atom->kind == Kind::kMax ||
                         (b.lo == b.hi && (atom->kind == Kind::kFloorDiv || a.lo == a.hi));
  if (!monotonic) return {atom->range.lo, atom->range.hi};
  return {combine(atom->kind, a.lo, b.lo), combine(atom->kind, a.hi, b.hi)};
}

/// The most that `symbol` is divided by in `dim`, up to a limit, or 0 if it is not there.
int64_t divisor_of(const Symbol& symbol, const Dim& dim) {
  constexpr int64_t kMost = 4096;
  int64_t most = 0;
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) {
      const bool divides = atom->kind == Atom::Kind::kFloorDiv && atom->b.is_constant();
      const int64_t inner =
          atom->kind == Atom::Kind::kSymbol
              ? int64_t{Symbol(atom) == symbol}
              : std::max(divisor_of(symbol, atom->a), divisor_of(symbol, atom->b));
      most = std::max(most, inner * (divides ? std::min(atom->b.value(), kMost) : 1));
    }
  }
  return std::min(most, kMost);
}

}  // namespace

Range range_of(const Dim& dim) {
  Range sum{dim.offset(), dim.offset()};
  for (const Term& term : dim.terms()) {
    Range range{term.coefficient, term.coefficient};
    for (const AtomPtr& atom : term.factors) range = range * atom->range;
    sum = sum + range;
  }
  return sum;
}

bool provably_le(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  return range_of(a).hi <= range_of(b).lo || Prover().non_negative(b - a);
}

bool may_be(const Dim& dim, int64_t value) {
  const Range range = range_of(dim);
  if (value < range.lo || value > range.hi) return false;
  int64_t step = 0;
  for (const Term& term : dim.terms()) step = std::gcd(step, term.coefficient);
  return step == 0 || (value - dim.offset()) % step == 0;
}

Interval interval_of(const Dim& dim, const std::map<Symbol, Interval>& moving) {
  Interval sum{dim.offset(), dim.offset()};
  for (const Term& term : dim.terms()) {
    Interval interval{term.coefficient, term.coefficient};
    for (const AtomPtr& atom : term.factors) interval = interval * interval_of(atom, moving);
    sum = {sum.lo + interval.lo, sum.hi + interval.hi};
  }
  return sum;
}

Symbol with_likely_value(const Symbol& size, int64_t likely) {
  auto atom = std::make_shared<Atom>(*Symbol(size.name(), size.range()).atom());
  atom->likely = likely;
  return Symbol(std::move(atom));
}

double value_if_sizes_are(const Dim& dim, double usual) {
  const auto value = [&](const auto& self, const Dim& part) -> double {
    const auto of_atom = [&](const AtomPtr& atom) {
      if (atom->kind == Atom::Kind::kSymbol) {
        const auto likely = static_cast<double>(atom->likely);
        const double size = likely == 0 ? usual * static_cast<double>(divisor_of(Symbol(atom), dim))
                            : usual > kMiddlingSize ? std::max(usual, 2 * likely)
                            : usual < kMiddlingSize ? std::ceil(likely / 2)
                                                    : likely;
        return std::clamp(size, static_cast<double>(atom->range.lo),
                          static_cast<double>(std::max(atom->range.lo, atom->range.hi)));
      }
      const double a = self(self, atom->a);
      const double b = self(self, atom->b);
      if (atom->kind == Atom::Kind::kFloorDiv) return b == 0 ? 0 : std::floor(a / b);
      return atom->kind == Atom::Kind::kMin ? std::min(a, b) : std::max(a, b);
    };
    auto sum = static_cast<double>(part.offset());
    for (const Term& term : part.terms()) {
      auto product = static_cast<double>(term.coefficient);
      for (const AtomPtr& atom : term.factors) product *= of_atom(atom);
      sum += product;
    }
    return sum;
  };
  return value(value, dim);
}

namespace {

/// The most symbols that are multiplied together.
int degree_of(const Dim& dim) {
  int most = 0;
  for (const Term& term : dim.terms()) {
    int degree = 0;
    for (const AtomPtr& atom : term.factors) {
      degree +=
          atom->kind == Atom::Kind::kSymbol ? 1 : std::max(degree_of(atom->a), degree_of(atom->b));
    }
    most = std::max(most, degree);
  }
  return most;
}

}  // namespace

int64_t estimate(const Dim& dim) {
  // Guess large enough that something is left of a size that is divided heavily (an audio input
  // downsampled 300 times, say) or shortened by a long window.
  constexpr int64_t kUsualQuotient = 16;
  if (dim.is_constant()) return dim.value();
  // A product of many guesses must not overflow.
  const int64_t greatest = int64_t{1} << (48 / std::max(degree_of(dim), 1));
  for (const int64_t usual_size : {kMiddlingSize, 8 * kMiddlingSize, 64 * kMiddlingSize}) {
    const int64_t value = evaluate(dim, [&](const Symbol& symbol) -> int64_t {
      if (symbol.is_index()) return 0;
      // A schedule for a size that is likely small must still serve a larger one.
      const int64_t likely = usual_size == kMiddlingSize ? symbol.atom()->likely : 0;
      const int64_t usual =
          std::max(likely > 0 ? likely : usual_size, kUsualQuotient * divisor_of(symbol, dim));
      return std::clamp(std::min(usual, greatest), symbol.range().lo, symbol.range().hi);
    });
    if (value > 0) return value;
  }
  return 0;
}

}  // namespace cinter
