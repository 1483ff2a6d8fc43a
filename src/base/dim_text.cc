#include "base/dim_text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/error.h"

namespace cinter {
namespace {

/// In the order of `Atom::Kind`.
constexpr std::array<std::string_view, 5> kFunctions = {"", "floordiv", "min", "max", "broadcast"};

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

class DimParser {
 public:
  DimParser(std::string_view& text, const std::function<Symbol(std::string_view)>& find)
      : text_(text), find_(find) {}

  Dim sum() {
    if (++depth_ > kMaxDimDepth) fail("a size is nested more than {} deep", kMaxDimDepth);
    Dim result = accept('-') ? -term() : term();
    while (true) {
      if (accept('+')) {
        result += term();
      } else if (accept('-')) {
        result += -term();
      } else {
        --depth_;
        return result;
      }
    }
  }

 private:
  Dim term() {
    Dim result = factor();
    while (accept('*')) result *= factor();
    return result;
  }

  Dim factor() {
    if (accept('(')) return sum_before(')');
    const std::string_view word(text_.begin(), std::ranges::find_if_not(text_, is_word_character));
    if (word.empty()) fail("expected a size");
    text_.remove_prefix(word.size());
    if (std::isdigit(static_cast<unsigned char>(word.front())) != 0) {
      int64_t value = 0;
      const auto [end, status] = std::from_chars(word.begin(), word.end(), value);
      if (status != std::errc() || end != word.end()) fail("'{}' is not a 64-bit integer", word);
      return value;
    }
    const auto* function = std::ranges::find(kFunctions, word);
    if (function == kFunctions.end() || !accept('(')) return find_(word);
    const Dim a = sum_before(',');
    return combine(static_cast<Atom::Kind>(function - kFunctions.begin()), a, sum_before(')'));
  }

  Dim sum_before(char end) {
    Dim result = sum();
    if (!accept(end)) fail("expected '{}' in a size", end);
    return result;
  }

  bool accept(char c) {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t"), text_.size()));
    if (!text_.starts_with(c)) return false;
    text_.remove_prefix(1);
    return true;
  }

  std::string_view& text_;
  const std::function<Symbol(std::string_view)>& find_;
  int depth_ = 0;
};

}  // namespace

std::string to_string(const Dim& dim, const SymbolNamer& name) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    const std::string digits = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (coefficient < 0) {
      text += text.empty() ? "-" : " - ";
    } else if (!text.empty()) {
      text += " + ";
    }
    text += digits == "1" && !factors.empty() ? factors.substr(1) : digits + factors;
  };
  for (const Term& term : dim.terms()) {
    std::string factors;
    for (const AtomPtr& atom : term.factors) {
      factors += '*';
      factors += atom->kind == Atom::Kind::kSymbol
                     ? name(Symbol(atom))
                     : fmt::format("{}({}, {})", kFunctions[static_cast<std::size_t>(atom->kind)],
                                   to_string(atom->a, name), to_string(atom->b, name));
    }
    append(term.coefficient, factors);
  }
  if (dim.offset() != 0 || text.empty()) append(dim.offset(), "");
  return text;
}

std::string to_string(std::span<const Dim> shape, const SymbolNamer& name) {
  std::string text;
  for (const Dim& dim : shape) text += (text.empty() ? "" : ", ") + to_string(dim, name);
  return fmt::format("[{}]", text);
}

Dim parse_dim(std::string_view& text, const std::function<Symbol(std::string_view)>& find) {
  return DimParser(text, find).sum();
}

std::string to_string(const Dim& dim) { return to_string(dim, &Symbol::name); }

bool is_identifier(std::string_view name) { return Identifiers().fresh(name) == name; }

std::string Identifiers::fresh(std::string_view wanted) {
  std::string base(wanted);
  std::ranges::replace_if(base, [](char c) { return !is_word_character(c); }, '_');
  if (base.empty() || std::isdigit(static_cast<unsigned char>(base.front())) != 0) {
    base = fmt::format("n{}", base);
  }
  std::string name = base;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", base, ++suffixes_[base]);
  return name;
}

const std::string& Identifiers::of(const Symbol& symbol) {
  const auto [entry, added] = symbols_.try_emplace(symbol);
  if (added) entry->second = fresh(symbol.name());
  return entry->second;
}

}  // namespace cinter
