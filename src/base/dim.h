#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cinter/error.h"
#include "cinter/shape.h"

/// A `Dim` is a polynomial over symbols and over floor divisions, minima, maxima and broadcasts of
/// such polynomials.
///
/// One algebra serves tensor sizes and loop indices. A remainder is `a - b * floor_div(a, b)`, so
/// splitting a flat index into coordinates and joining them again cancels with no rule for it.
namespace cinter {

using AtomPtr = std::shared_ptr<const Atom>;

/// The limit on how deep atoms nest, since everything that walks a size is recursive.
inline constexpr int kMaxDimDepth = 200;

/// A coefficient times a sorted, non-empty product.
struct Term {
  int64_t coefficient;
  std::vector<AtomPtr> factors;
};

/// A factor of a term: a symbol, or a non-polynomial function of two `Dim`s.
struct Atom {
  enum class Kind : std::uint8_t { kSymbol, kFloorDiv, kMin, kMax, kBroadcast };

  Kind kind = Kind::kSymbol;
  int depth = 0;  ///< Of the atoms inside.
  Range range{};
  std::uint64_t newest = 0;  ///< The id of this symbol, or of the newest symbol inside.
  Dim a, b;                  ///< The operands of anything but a symbol.
  std::string name;
  int64_t likely = 0;  ///< Of a size, where its usual value is known. No result relies on it.
  std::optional<Dim> extent;  ///< For a loop index, its exclusive upper bound.
};

inline std::span<const Term> Dim::terms() const {
  return terms_ ? std::span(*terms_) : std::span<const Term>();
}

/// A size had to be a constant. A front end that catches this may try again for fixed sizes.
struct NotStatic : Error {
  NotStatic(const std::string& message, Dim size) : Error(message), size(std::move(size)) {}

  Dim size;
};

/// An arbitrary total order on forms, for sorting and as the key of a map.
struct DimOrder {
  bool operator()(const Dim& a, const Dim& b) const;
};

// ---- Building ----

/// `b` where `a` is 1, else `a`.
[[nodiscard]] Dim broadcast(const Dim& a, const Dim& b);
/// The function that makes atoms of `kind`.
[[nodiscard]] Dim combine(Atom::Kind kind, const Dim& a, const Dim& b);
[[nodiscard]] Dim product(std::span<const Dim> dims);
/// The polynomial `q` with `a == q * b`, if there is one.
[[nodiscard]] std::optional<Dim> divide_exactly(const Dim& a, const Dim& b);

// ---- Taking apart ----

using Bindings = std::map<Symbol, int64_t>;

[[nodiscard]] std::optional<Symbol> as_symbol(const Dim& dim);
[[nodiscard]] bool depends_on(const Dim& dim, const Symbol& symbol);
/// Whether `dim` has a floor division whose numerator contains a remainder.
[[nodiscard]] bool divides_a_remainder(const Dim& dim);
[[nodiscard]] int64_t evaluate(const Dim& dim, const std::function<int64_t(const Symbol&)>& value);
/// Every symbol must be bound.
[[nodiscard]] int64_t evaluate(const Dim& dim, const Bindings& bindings);

/// `coefficient * atom + rest`.
struct Linear {
  Dim coefficient;
  Dim rest;
};
/// Nothing if `atom` is raised to a power. It may still occur inside other atoms.
[[nodiscard]] std::optional<Linear> linear_in(const Dim& dim, const AtomPtr& atom);
/// The coefficient of `symbol` in `dim`, if `dim` is linear in it.
[[nodiscard]] std::optional<Dim> stride_in(const Dim& dim, const Symbol& symbol);

}  // namespace cinter
