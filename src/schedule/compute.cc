// The public constructors of tensor expressions. Each proves its reads in bounds, so that no
// schedule can touch memory outside a buffer. The proof uses the extents of the axes and the
// conditions of enclosing `choose`s. With i < n and x of size n, x[i + 1] is refused, but choose(i
// + 1 < n, x[i + 1], 0) is accepted. An index that comes from data is checked at run time.

#include <algorithm>
#include <set>
#include <utility>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "base/signature.h"
#include "host/registry.h"
#include "loop/function.h"
#include "schedule/tensor_expr.h"

namespace cinter::te {
namespace {

/// Indices that are known not to be negative.
using Facts = std::vector<Dim>;

/// What follows from `condition` being `truth`.
void learn(const Expr& condition, bool truth, Facts& facts) {
  if (const auto* test = condition.as<loop::NonNegative>())
    facts.push_back(truth ? test->index : -test->index - 1);
  const auto* op = condition.as<loop::Apply>();
  if (op && op->op == ScalarOp::kNot) learn(condition.operand(0), !truth, facts);
  if (op && op->op == (truth ? ScalarOp::kAnd : ScalarOp::kOr)) {
    for (const Expr& operand : condition.operands()) learn(operand, truth, facts);
  }
}

bool follows(const Dim& index, const Facts& facts) {
  return provably_le(0, index) ||
         std::ranges::any_of(facts, [&](const Dim& fact) { return provably_le(fact, index); });
}

class Checker {
 public:
  explicit Checker(std::set<Symbol> indices) : indices_(std::move(indices)) {}

  void check(const Expr& expr, const Facts& facts, std::set<const void*>& seen) {
    if (!seen.insert(expr.identity()).second) return;
    match(
        expr.form(), [&](const loop::IndexValue& e) { check_scope(e.index); },
        [&](const loop::NonNegative& e) { check_scope(e.index); },
        [&](const loop::Load& e) { check(e, facts); },
        [&](const loop::Let& e) { indices_.insert(e.symbol); },
        [&](const loop::Sum& e) { indices_.insert(e.index); }, [](const auto&) {});
    for (int i = 0; i < std::ssize(expr.operands()); ++i) {
      if (!expr.as<loop::Choose>() || i == 0) {
        check(expr.operand(i), facts, seen);
        continue;
      }
      Facts on_this_side = facts;
      learn(expr.operand(0), i == 1, on_this_side);
      std::set<const void*> seen_here = seen;
      check(expr.operand(i), on_this_side, seen_here);
    }
  }

 private:
  void check(const loop::Load& read, const Facts& facts) const {
    for (std::size_t axis = 0; axis < read.indices.size(); ++axis) {
      const Dim& index = read.indices[axis];
      const Dim& extent = read.buffer->type.shape[axis];
      check_scope(index);
      if (follows(index, facts) && follows(extent - 1 - index, facts)) continue;
      fail("axis {} of '{}' has size {}, and the index {} may leave it: clamp it, or choose", axis,
           read.buffer->name, to_string(extent), to_string(index));
    }
  }

  void check_scope(const Dim& index) const {
    for (const Symbol& symbol : symbols_in(index)) {
      if (symbol.is_index() && !indices_.contains(symbol))
        fail("the index '{}' is neither an axis nor reduced", symbol.name());
    }
  }

  std::set<Symbol> indices_;
};

void check_shape(const Shape& shape) {
  if (std::ssize(shape) > kMaxRank) fail("rank {} is past the limit of {}", shape.size(), kMaxRank);
  for (const Dim& extent : shape) {
    if (std::ranges::any_of(symbols_in(extent), &Symbol::is_index))
      fail("the extent {} depends on an index", to_string(extent));
    if (!provably_le(0, extent))
      fail("the extent {} may be negative: give its symbol a range", to_string(extent));
  }
}

}  // namespace

Expr Tensor::at(const std::vector<Index>& indices) const {
  const Shape& shape = formula_->type.shape;
  if (indices.size() != shape.size())
    fail("'{}' has {} axes, but is read at {}", formula_->name, shape.size(), indices.size());
  std::vector<Dim> place;
  std::vector<std::pair<Symbol, Expr>> checked;
  for (const auto& [form] : indices) {
    if (const auto* index = std::get_if<Dim>(&form)) {
      place.push_back(*index);
      continue;
    }
    const Expr& index = std::get<Expr>(form);
    const Dim& extent = shape[place.size()];
    if (!is_integer(index.dtype())) fail("an index can't be {}", name_of(index.dtype()));
    // An out-of-range index is reported and replaced by 0, so the axis must have an element 0.
    if (!provably_le(1, extent))
      fail("data can't index an axis of '{}' that may be empty: give {} a range", formula_->name,
           to_string(extent));
    checked.emplace_back(
        Symbol::index("at", extent),
        Expr(DType::kI64, loop::CheckedIndex{extent, 0}, {loop::cast(index, DType::kI64)}));
    place.emplace_back(checked.back().first);
  }
  Expr element = loop::load(formula_, std::move(place));
  for (const auto& [symbol, index] : checked) element = loop::let(symbol, index, element);
  return element;
}

Tensor compute(std::string name, const Shape& shape,
               const std::function<Element(const std::vector<Dim>&)>& element) {
  return with_context(fmt::format("tensor '{}'", name), [&] {
    check_shape(shape);
    std::vector<Symbol> axes = axes_over(shape);
    auto [body, reduction] = element(as_indices(axes));
    if (!body) fail("its formula is absent");
    std::set<Symbol> indices(axes.begin(), axes.end());
    for (const Symbol& axis : reduction ? reduction->axes : std::vector<Symbol>()) {
      check_shape({axis.extent()});
      if (!indices.insert(axis).second) fail("the axis '{}' comes twice", axis.name());
    }
    std::set<const void*> seen;
    // Where the formula is evaluated at all, no axis is empty.
    Facts facts;
    for (const Symbol& index : indices) facts.push_back(index.extent() - 1 - index);
    Checker(std::move(indices)).check(body, facts, seen);
    return formula(name, std::move(axes), std::move(body), std::move(reduction));
  });
}

Expr call_extern(const std::string& name, std::vector<Expr> operands) {
  const bool single =
      std::ranges::count(operands, DType::kF32, &Expr::dtype) == std::ssize(operands);
  const std::string chosen = single && is_libm(name) && is_libm(name + "f") ? name + "f" : name;
  const std::optional<Signature> signature = expect_symbol(chosen).signature;
  if (!signature || expect_symbol(chosen).is_variable)
    fail("'{}' is not registered as a function of numbers", name);
  if (signature->parameters.size() != operands.size())
    fail("'{}' takes {} operands, not {}", name, signature->parameters.size(), operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i)
    operands[i] = loop::cast(operands[i], signature->parameters[i]);
  return call_extern(signature->result, chosen, std::move(operands));
}

Expr call_extern(DType result, const std::string& name, std::vector<Expr> operands) {
  Signature signature{result, {}};
  for (const Expr& operand : operands) signature.parameters.push_back(operand.dtype());
  check_extern(name, signature);
  const std::optional<HostSymbol> known = find_symbol(name);
  if (known && (known->is_variable || known->signature.value_or(signature) != signature))
    fail("'{}' is registered with other dtypes", name);
  return {result, loop::Call{name}, std::move(operands)};
}

Expr variable(const std::string& name) {
  const HostSymbol symbol = expect_symbol(name);
  if (!symbol.is_variable) fail("'{}' is a function, and not a variable", name);
  return {symbol.signature->result, loop::Variable{name}};
}

std::vector<Tensor> call(const loop::Function& callee, const std::vector<Tensor>& inputs,
                         const std::vector<Dim>& sizes) {
  return with_context(fmt::format("calling '{}'", callee.name), [&] {
    Substitution given;
    for (const loop::Parameter& parameter : callee.parameters) {
      if (!parameter.size) continue;
      if (given.size() == sizes.size()) fail("the size '{}' is missing", parameter.name);
      given.emplace(*parameter.size, sizes[given.size()]);
    }
    if (given.size() < sizes.size()) fail("it takes {} sizes, not {}", given.size(), sizes.size());
    std::vector<Type> types;
    for (const Tensor& input : inputs) types.push_back(input->type);
    std::vector<Guard> unproved;
    const auto invocation = std::make_shared<const Invocation>(
        Invocation{std::make_shared<const loop::Function>(callee), inputs,
                   match_sizes(ports_of(callee, false), types, unproved, given)});
    // A size is never past the limit of a dimension in any tensor that fits in memory.
    std::erase_if(unproved, [](const Guard& guard) { return guard.rhs == kMaxDim; });
    if (!unproved.empty()) fail("{}, or may be", unproved.front().what);
    for (const Symbol& size : callee.sizes) {
      if (!invocation->sizes.contains(size)) fail("no input gives the size '{}'", size.name());
    }

    std::vector<Tensor> results;
    for (auto [name, type] : ports_of(callee, true)) {
      for (Dim& extent : type.shape) extent = substitute(extent, invocation->sizes);
      const auto result = std::make_shared<Formula>(name, type);
      result->axes = axes_over(type.shape);
      result->call = invocation;
      result->result = static_cast<int>(results.size());
      results.emplace_back(result);
    }
    return results;
  });
}

}  // namespace cinter::te
