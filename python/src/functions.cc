// Lowered functions, as a loop pass sees them.

#include <array>
#include <iterator>
#include <map>
#include <set>

#include "base/overloaded.h"
#include "bindings.h"
#include "loop/expr.h"

namespace cinter::python {
namespace {

using F = const loop::Function&;

/// The symbols that `root` takes from the loops around it.
std::set<Symbol> free_symbols(const loop::Expr& root) {
  std::map<const void*, std::set<Symbol>> of_node;
  visit(root, [&](const loop::Expr& x) {
    std::set<Symbol>& symbols = of_node[x.identity()];
    for (const loop::Expr& operand : x.operands())
      symbols.merge(std::set(of_node[operand.identity()]));
    const auto add = [&](const Dim& dim) {
      std::ranges::copy(symbols_in(dim), std::inserter(symbols, symbols.end()));
    };
    match(
        x.form(), [&](const loop::IndexValue& e) { add(e.index); },
        [&](const loop::NonNegative& e) { add(e.index); },
        [&](const loop::Load& e) { std::ranges::for_each(e.indices, add); },
        [&](const loop::Let& e) { symbols.erase(e.symbol); },
        [&](const loop::Sum& e) { symbols.erase(e.index); }, [](const auto&) {});
  });
  return of_node[root.identity()];
}

/// Code generation takes it on trust that all which an expression names is in scope.
void expect_in_scope(const loop::Expr& value, const loop::Store& store) {
  const std::vector<loop::Load> known = loads_in(store.value);
  for (const loop::Load& read : loads_in(value)) {
    const auto is_it = [&](const loop::Load& other) {
      return other.buffer == read.buffer && other.indices == read.indices;
    };
    if (std::ranges::none_of(known, is_it))
      fail("a rule reads an element of '{}' that its store did not", read.buffer->name);
  }
  const std::set<Symbol> bound = free_symbols(store.value);
  for (const Symbol& symbol : free_symbols(value)) {
    if (!bound.contains(symbol) && !depends_on(store.index, symbol))
      fail("a rule uses '{}', which its store did not", symbol.name());
  }
}

loop::Function rewrite_stores(loop::Function function, const nb::callable& rule) {
  visit(function.body, [&](loop::Stmt& stmt) {
    auto* store = std::get_if<loop::Store>(&stmt.form);
    if (store == nullptr) return;
    const loop::Expr value = replacement(store->value, rule(loop::Store(*store)));
    expect_in_scope(value, *store);
    store->value = value;
  });
  return function;
}

std::vector<loop::For> loops_of(loop::Function function) {
  std::vector<loop::For> loops;
  visit(function.body, [&](const loop::Stmt& stmt) {
    if (const auto* loop = stmt.as<loop::For>())
      loops.push_back({loop->index, loop->kind, loop->width, {}});
  });
  return loops;
}

}  // namespace

void bind_functions(nb::module_& te) {
  using S = const loop::Store&;
  nb::class_<loop::Store>(te, "Store",
                          "buffer[index] = value, or that combined with what is there.")
      .def_prop_ro("buffer", [](S s) { return to_str(s.buffer->name); })
      .def_prop_ro(
          "is_local", [](S s) { return s.buffer->memory != loop::Array::Memory::kGlobal; },
          "Whether the buffer is scratch or registers, which only one task sees.")
      .def_ro("index", &loop::Store::index)
      .def_ro("value", &loop::Store::value, nb::rv_policy::copy)
      .def_prop_ro("combiner", [](S s) {
        return s.combiner ? std::optional(to_str(info(*s.combiner).name)) : std::nullopt;
      });

  nb::class_<loop::For>(te, "Loop", "It runs `index` from 0 up to its extent.")
      .def_ro("index", &loop::For::index)
      .def_prop_ro("kind", [](const loop::For& loop) {
        constexpr std::array kNames = {"serial", "parallel", "thread", "unrolled", "vector"};
        return kNames.at(static_cast<std::size_t>(loop.kind));
      });

  nb::class_<loop::Function>(te, "Function", "Loops over buffers, which never change.")
      .def_ro("name", &loop::Function::name)
      .def_prop_ro("loops", loops_of, nb::rv_policy::move, "All of them, outer ones first.")
      .def("rewrite_stores", rewrite_stores, "rule"_a,
           "A function in which each store has the value rule(store), unless that is None.")
      .def("__str__", [](F f) { return to_str(to_string(f)); });
}

loop::Function with_parameters(loop::Function function) {
  if (function.parameters.size() < function.buffers.size())
    fail("'{}' is a kernel of a model, and only a function from te.lower can be called",
         function.name);
  return function;
}

}  // namespace cinter::python
