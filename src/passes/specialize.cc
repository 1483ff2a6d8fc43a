#include "passes/specialize.h"

#include <algorithm>
#include <tuple>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/tensor.h"

namespace cinter::passes {
namespace {

/// Substitutes symbols in everything that holds a size.
class Substituter {
 public:
  explicit Substituter(const Substitution& values) : values_(values) {}

  void operator()(Program& program) const {
    for (Program::ValueInfo& value : program.values) (*this)(value.type);
    for (Node& node : program.nodes) {
      const auto each = [&](auto... fields) { ((*this)(fields.value), ...); };
      std::visit([&](auto& o) { std::apply(each, fields_of(o)); }, node.op);
    }
    for (Guard& guard : program.guards) {
      (*this)(guard.lhs);
      (*this)(guard.rhs);
    }
  }

 private:
  void operator()(Dim& dim) const { dim = substitute(dim, values_); }
  void operator()(Type& type) const { (*this)(type.shape); }
  void operator()(op::Window& window) const {
    (*this)(window.low);
    (*this)(window.high);
  }
  void operator()(Region& region) const {
    Program program = *region;
    (*this)(program);
    region = std::make_shared<const Program>(std::move(program));
  }
  template <class T>
  void operator()(std::vector<T>& list) const {
    for (T& item : list) (*this)(item);
  }
  void operator()(auto& /*other*/) const {}

  const Substitution& values_;
};

/// Collects the symbols that `dim` is a broadcast of. Returns whether it consists only of those.
bool collect_broadcast(const Dim& dim, std::vector<Symbol>& symbols) {
  const AtomPtr atom = dim.as_atom();
  if (atom && atom->kind == Atom::Kind::kSymbol) symbols.emplace_back(atom);
  if (!atom || atom->kind != Atom::Kind::kBroadcast)
    return atom && atom->kind == Atom::Kind::kSymbol;
  const bool is_plain = collect_broadcast(atom->a, symbols);
  return collect_broadcast(atom->b, symbols) && is_plain;
}

/// Union-find. A class is represented by its oldest symbol, which belongs to an input.
class SymbolClasses {
 public:
  void add(const Symbol& symbol) { parents_.emplace(symbol, symbol); }
  [[nodiscard]] bool contains(const Symbol& symbol) const { return parents_.contains(symbol); }

  /// Ignores those that were not added.
  void join(std::vector<Symbol> symbols) {
    std::erase_if(symbols, [&](const Symbol& symbol) { return !contains(symbol); });
    for (Symbol& symbol : symbols) symbol = find(symbol);
    std::ranges::sort(symbols);
    for (const Symbol& symbol : symbols) parents_.at(symbol) = symbols.front();
  }

  [[nodiscard]] Substitution representatives() {
    Substitution values;
    for (const auto& [symbol, parent] : parents_) values.emplace(symbol, find(symbol));
    return values;
  }

 private:
  Symbol find(Symbol symbol) {
    while (parents_.at(symbol) != symbol)
      symbol = parents_.at(symbol) = parents_.at(parents_.at(symbol));
    return symbol;
  }

  std::map<Symbol, Symbol> parents_;
};

}  // namespace

Program with_sizes(Program program, const Substitution& values) {
  if (!values.empty()) Substituter{values}(program);
  return program;
}

Program assume_no_broadcasting(const Program& program) {
  SymbolClasses classes;
  for (const Program::Named& input : program.inputs) {
    for (const Dim& dim : program.type(input.value).shape) {
      const std::optional<Symbol> symbol = as_symbol(dim);
      if (symbol && symbol->range().lo == 0 && symbol->range().hi == kMaxDim) classes.add(*symbol);
    }
  }
  // A symbol that abbreviates a long broadcast of such sizes is one of them.
  for (const Node& node : program.nodes) {
    const Node* source = node.as<op::BindSize>() ? program.producer(node.operands[0]) : nullptr;
    const auto* size = source ? source->as<op::Size>() : nullptr;
    std::vector<Symbol> symbols;
    if (!size || !collect_broadcast(size->value, symbols) ||
        !std::ranges::all_of(symbols, [&](const Symbol& x) { return classes.contains(x); }))
      continue;
    classes.add(symbols.emplace_back(node.as<op::BindSize>()->symbol));
    classes.join(symbols);
  }
  for (const Guard& guard : program.guards) {
    if (guard.relation == Guard::Relation::kAtMost) continue;
    std::vector<Symbol> symbols;
    collect_broadcast(guard.lhs, symbols);
    collect_broadcast(guard.rhs, symbols);
    classes.join(std::move(symbols));
  }
  return with_sizes(program, classes.representatives());
}

Program with_likely_sizes(Program program,
                          const std::map<std::string, std::vector<int64_t>>& shapes) {
  Substitution values;
  const auto expect = [&](const Dim& dim, int64_t size) {
    if (const std::optional<Symbol> symbol = as_symbol(dim); symbol && size > 0)
      values.emplace(*symbol, with_likely_value(*symbol, size));
  };
  const std::vector<Port> inputs = program.ports(program.inputs);
  for (const auto& [name, shape] : shapes) {
    const auto input = std::ranges::find(inputs, name, &Port::name);
    if (input == inputs.end()) fail("there is no input '{}' to give a likely shape", name);
    const auto fits = [](const Dim& dim, int64_t size) { return may_be(dim, size); };
    if (!std::ranges::equal(input->type.shape, shape, fits)) {
      fail("input '{}' is {}, so it can't be {}", name, to_string(input->type),
           describe(input->type.dtype, shape));
    }
    with_context(fmt::format("the likely shape of '{}'", name),
                 [&] { return checked_bytes(input->type.dtype, shape); });
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      expect(input->type.shape[axis], shape[axis]);
  }
  constexpr int64_t kSideOfAnImage = 384;
  const bool convolves = std::ranges::any_of(program.nodes, [](const Node& node) {
    return node.as<op::Convolution>() && node.as<op::Convolution>()->windows.size() == 2;
  });
  for (const Port& input : inputs) {
    if (input.type.rank() < 2) continue;
    const std::span<const Dim> sides = std::span(input.type.shape).subspan(1);
    // One large image or one long text must still give all the threads work.
    if (!std::ranges::all_of(sides, &Dim::is_constant)) expect(input.type.shape[0], 1);
    if (!convolves || input.type.rank() != 4) continue;
    for (const Dim& side : sides) expect(side, kSideOfAnImage);
  }
  return with_sizes(std::move(program), values);
}

Program specialize(const Program& program, const std::map<std::string, int64_t>& dims,
                   const std::map<std::string, std::vector<int64_t>>& shapes) {
  Substitution values;
  const auto fix = [&](const Symbol& symbol, int64_t size) {
    if (const auto [lo, hi] = symbol.range(); size < lo || size > hi) {
      fail("the dimension '{}' must be from {} to {}, not {}", symbol.name(), lo, hi, size);
    }
    values.emplace(symbol, size);
  };
  const std::vector<Port> inputs = program.ports(program.inputs);
  for (const auto& [name, size] : dims) {
    const std::size_t before = values.size();
    for (const Port& input : inputs) {
      for (const Symbol& symbol : symbols_in(input.type.size())) {
        if (symbol.name() == name) fix(symbol, size);
      }
    }
    if (values.size() == before) fail("no input has a dimension '{}'", name);
  }
  for (const auto& [name, shape] : shapes) {
    const auto input = std::ranges::find(inputs, name, &Port::name);
    if (input == inputs.end()) fail("there is no input '{}' to give a shape", name);
    Type type = input->type;
    for (std::size_t axis = 0; axis < std::min(shape.size(), type.shape.size()); ++axis) {
      if (const std::optional<Symbol> symbol = as_symbol(type.shape[axis]))
        fix(*symbol, shape[axis]);
    }
    for (Dim& dim : type.shape) dim = substitute(dim, values);
    if (type.shape != Shape(shape.begin(), shape.end())) {
      fail("input '{}' is {}, so it can't be {}", name, to_string(type),
           describe(type.dtype, shape));
    }
  }
  return with_sizes(program, values);
}

}  // namespace cinter::passes
