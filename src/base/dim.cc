// The polynomial ring: sums, products, division, substitution and evaluation. Terms are kept sorted
// and merged, so equal polynomials have equal forms: (n + 1) * 2 - n is stored as n + 2.

#include "base/dim.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

#include "base/dim_bounds.h"
#include "base/error.h"

namespace cinter {
namespace {

using Factors = std::vector<AtomPtr>;

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail("the size {} * {} overflows 64 bits", a, b);
  return result;
}

std::strong_ordering compare(const Dim& a, const Dim& b);

std::strong_ordering compare(const AtomPtr& x, const AtomPtr& y) {
  if (x == y) return std::strong_ordering::equal;
  if (const auto order = x->newest <=> y->newest; order != 0) return order;
  if (const auto order = x->kind <=> y->kind; order != 0) return order;
  if (const auto order = compare(x->a, y->a); order != 0) return order;
  return compare(x->b, y->b);
}

bool precedes(const AtomPtr& x, const AtomPtr& y) { return compare(x, y) < 0; }

/// Highest degree first. Multiplying both sides keeps this order, as long division needs.
std::strong_ordering compare(const Factors& x, const Factors& y) {
  if (x.size() != y.size()) return y.size() <=> x.size();
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (const auto order = compare(x[i], y[i]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  const auto x = a.terms();
  const auto y = b.terms();
  if (x.size() != y.size()) return x.size() <=> y.size();
  for (std::size_t i = 0; i < x.size() && x.data() != y.data(); ++i) {
    if (const auto order = compare(x[i].factors, y[i].factors); order != 0) return order;
    if (x[i].coefficient != y[i].coefficient) return x[i].coefficient <=> y[i].coefficient;
  }
  return a.offset() <=> b.offset();
}

AtomPtr new_symbol(std::string name, Range range, std::optional<Dim> extent) {
  static std::atomic<std::uint64_t> next_id = 1;
  Atom atom;
  atom.range = range;
  atom.newest = next_id++;
  atom.name = std::move(name);
  atom.extent = std::move(extent);
  return std::make_shared<const Atom>(std::move(atom));
}

Term leading_term(const Dim& dim) {
  return dim.is_constant() ? Term{dim.offset(), {}} : dim.terms().front();
}

void collect_symbols(const Dim& dim, std::vector<Symbol>& symbols) {
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == Atom::Kind::kSymbol) symbols.emplace_back(atom);
      collect_symbols(atom->a, symbols);
      collect_symbols(atom->b, symbols);
    }
  }
}

/// Nothing where the atom stays as it is.
std::optional<Dim> substitute(const AtomPtr& atom, const Substitution& values) {
  if (atom->kind == Atom::Kind::kSymbol) {
    const auto found = values.find(Symbol(atom));
    return found == values.end() ? std::nullopt : std::optional(found->second);
  }
  const Dim a = substitute(atom->a, values);
  const Dim b = substitute(atom->b, values);
  if (a == atom->a && b == atom->b) return std::nullopt;
  return combine(atom->kind, a, b);
}

}  // namespace

Dim::Dim(AtomPtr atom)
    : offset_(0),
      terms_(std::make_shared<const std::vector<Term>>(1, Term{1, {std::move(atom)}})) {}

Dim::Dim(std::vector<Term> terms, int64_t offset) : offset_(offset) {
  std::ranges::sort(terms,
                    [](const Term& x, const Term& y) { return compare(x.factors, y.factors) < 0; });
  std::vector<Term> merged;
  merged.reserve(terms.size());
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset_ = checked_add(offset_, term.coefficient);
    } else if (!merged.empty() && compare(merged.back().factors, term.factors) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (!merged.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
}

int64_t Dim::value() const {
  if (!is_constant())
    throw NotStatic(fmt::format("the size {} is not a constant", to_string(*this)), *this);
  return offset_;
}

AtomPtr Dim::as_atom() const {
  if (offset_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front() : nullptr;
}

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t offset = checked_add(a.offset_, b.offset_);
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    sum.offset_ = offset;
    return sum;
  }
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  std::ranges::copy(a.terms(), std::back_inserter(terms));
  std::ranges::copy(b.terms(), std::back_inserter(terms));
  return {std::move(terms), offset};
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  const auto add_scaled = [&](const Dim& dim, int64_t scale) {
    if (scale == 0) return;
    for (const Term& term : dim.terms()) {
      terms.push_back({checked_mul(term.coefficient, scale), term.factors});
    }
  };
  add_scaled(a, b.offset_);
  add_scaled(b, a.offset_);
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Factors factors;
      std::ranges::merge(x.factors, y.factors, std::back_inserter(factors), precedes);
      terms.push_back({checked_mul(x.coefficient, y.coefficient), std::move(factors)});
    }
  }
  return {std::move(terms), checked_mul(a.offset_, b.offset_)};
}

bool operator==(const Dim& a, const Dim& b) { return a.offset_ == b.offset_ && compare(a, b) == 0; }

bool DimOrder::operator()(const Dim& a, const Dim& b) const { return compare(a, b) < 0; }

Symbol::Symbol(std::string name, Range range)
    : Symbol(new_symbol(std::move(name), range, std::nullopt)) {}

Symbol::Symbol(AtomPtr atom) : atom_(std::move(atom)), id_(atom_->newest) {}

Symbol Symbol::index(std::string name, const Dim& extent) {
  const Range range{0, std::max<int64_t>(range_of(extent).hi, 1) - 1};
  return Symbol(new_symbol(std::move(name), range, extent));
}

const std::string& Symbol::name() const { return atom_->name; }

Range Symbol::range() const { return atom_->range; }

bool Symbol::is_index() const { return atom_->extent.has_value(); }

const Dim& Symbol::extent() const {
  if (!atom_->extent) fail("'{}' is a size, and not an index", name());
  return *atom_->extent;
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result *= dim;
  return result;
}

std::optional<Dim> divide_exactly(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  // Dividing the least integer by -1 would trap, so a divisor's leading term is made positive.
  if (leading_term(b).coefficient < 0) return divide_exactly(-a, -b);
  const Term divisor = leading_term(b);
  Dim quotient;
  for (Dim rest = a; rest != 0;) {
    const Term lead = leading_term(rest);
    if (lead.coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(lead.factors, divisor.factors, precedes)) {
      return std::nullopt;
    }
    Term term{lead.coefficient / divisor.coefficient, {}};
    std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(term.factors),
                                precedes);
    const Dim step({std::move(term)}, 0);
    quotient += step;
    rest = rest - step * b;
  }
  return quotient;
}

std::optional<Symbol> as_symbol(const Dim& dim) {
  AtomPtr atom = dim.as_atom();
  if (atom == nullptr || atom->kind != Atom::Kind::kSymbol) return std::nullopt;
  return Symbol(std::move(atom));
}

bool depends_on(const Dim& dim, const Symbol& symbol) {
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->newest == symbol.atom()->newest) return true;
      if (atom->newest < symbol.atom()->newest) continue;
      if (depends_on(atom->a, symbol) || depends_on(atom->b, symbol)) return true;
    }
  }
  return false;
}

std::vector<Symbol> symbols_in(const Dim& dim) {
  std::vector<Symbol> symbols;
  collect_symbols(dim, symbols);
  std::ranges::sort(symbols);
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  return symbols;
}

Dim substitute(const Dim& dim, const Substitution& values) {
  std::vector<Term> terms;
  bool changed = false;
  for (const Term& term : dim.terms()) {
    Term kept{term.coefficient, {}};
    std::optional<Dim> replaced;
    for (const AtomPtr& atom : term.factors) {
      if (const std::optional<Dim> value = substitute(atom, values)) {
        replaced = replaced.value_or(1) * *value;
      } else {
        kept.factors.push_back(atom);
      }
    }
    if (!replaced) {
      terms.push_back(std::move(kept));
      continue;
    }
    changed = true;
    const Dim expanded = Dim({std::move(kept)}, 0) * *replaced;
    std::ranges::copy(expanded.terms(), std::back_inserter(terms));
    terms.push_back({expanded.offset(), {}});
  }
  return changed ? Dim(std::move(terms), dim.offset()) : dim;
}

int64_t evaluate(const Dim& dim, const std::function<int64_t(const Symbol&)>& value) {
  int64_t sum = dim.offset();
  for (const Term& term : dim.terms()) {
    int64_t result = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      const int64_t factor =
          atom->kind == Atom::Kind::kSymbol
              ? value(Symbol(atom))
              : combine(atom->kind, evaluate(atom->a, value), evaluate(atom->b, value)).value();
      result = checked_mul(result, factor);
    }
    sum = checked_add(sum, result);
  }
  return sum;
}

int64_t evaluate(const Dim& dim, const Bindings& bindings) {
  if (dim.is_constant()) return dim.offset();
  return evaluate(dim, [&](const Symbol& symbol) {
    const auto found = bindings.find(symbol);
    if (found == bindings.end()) fail("no input gives the size '{}'", symbol.name());
    return found->second;
  });
}

std::optional<Linear> linear_in(const Dim& dim, const AtomPtr& atom) {
  std::vector<Term> with;
  std::vector<Term> without;
  for (Term term : dim.terms()) {
    const auto power =
        std::erase_if(term.factors, [&](const AtomPtr& x) { return compare(x, atom) == 0; });
    if (power > 1) return std::nullopt;
    (power == 1 ? with : without).push_back(std::move(term));
  }
  return Linear{Dim(std::move(with), 0), Dim(std::move(without), dim.offset())};
}

std::optional<Dim> stride_in(const Dim& dim, const Symbol& symbol) {
  if (!depends_on(dim, symbol)) return Dim(0);
  const std::optional<Linear> parts = linear_in(dim, symbol.atom());
  if (!parts || depends_on(parts->rest, symbol) || depends_on(parts->coefficient, symbol)) {
    return std::nullopt;
  }
  return parts->coefficient;
}

}  // namespace cinter
