#include "loop/expr.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/overloaded.h"

namespace cinter::loop {

Expr::Expr(DType dtype, Form form, std::vector<Expr> operands) {
  // Expressions are walked and destroyed by recursion.
  constexpr int kMaxDepth = 4096;
  struct Measured : Node {
    int depth;
  };
  int depth = 1;
  for (const Expr& operand : operands) {
    if (operand) depth = std::max(depth, static_cast<const Measured&>(*operand.node_).depth + 1);
  }
  if (depth > kMaxDepth)
    fail("a formula's depth is past the limit of {}: use a reduction, or more tensors", kMaxDepth);
  node_ = std::make_shared<const Measured>(
      Measured{{dtype, std::move(form), std::move(operands)}, depth});
}

Expr constant(const Scalar& value) { return {value.dtype(), Constant{value}}; }

Expr constant(DType dtype, double value) { return constant(Scalar::from_double(dtype, value)); }

Expr index_value(const Dim& index) { return {DType::kI64, IndexValue{index}}; }

Expr less_equal(const Dim& a, const Dim& b) {
  if (provably_le(a, b)) return constant(DType::kBool, 1);
  if (provably_le(b + 1, a)) return constant(DType::kBool, 0);
  return {DType::kBool, NonNegative{b - a}};
}

Expr apply(ScalarOp op, std::vector<Expr> operands) {
  if (std::ssize(operands) != info(op).arity) {
    fail("{} takes {} operands, not {}", info(op).name, info(op).arity, operands.size());
  }
  const DType dtype = operands.back().dtype();
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const DType wanted = op == ScalarOp::kSelect && i == 0 ? DType::kBool : dtype;
    if (operands[i].dtype() != wanted || !accepts(op, dtype)) {
      fail("operand {} of {} can't be {}", i, info(op).name, name_of(operands[i].dtype()));
    }
  }
  // Bounds decide many of the tests that guard a load.
  for (int i = 0; i < 2 && op == ScalarOp::kAnd && dtype == DType::kBool; ++i) {
    if (const auto* known = operands[i].as<Constant>())
      return operands[known->value.bits() != 0 ? 1 - i : i];
  }
  return {info(op).compares ? DType::kBool : dtype, Apply{op}, std::move(operands)};
}

Expr mixed(ScalarOp op, const std::vector<Operand>& operands) {
  DType dtype = DType::kF32;
  for (const auto& [form] : std::span(operands).subspan(op == ScalarOp::kSelect ? 1 : 0)) {
    if (const auto* expr = std::get_if<Expr>(&form)) dtype = expr->dtype();
  }
  std::vector<Expr> exprs;
  for (const auto& [form] : operands) {
    const auto* number = std::get_if<Scalar>(&form);
    if (number && !is_float(dtype) && number->cast(dtype).cast(number->dtype()) != *number)
      fail("{} is no {}: cast the other operand", to_string(*number), name_of(dtype));
    exprs.push_back(number ? constant(number->cast(dtype)) : std::get<Expr>(form));
  }
  return apply(op, std::move(exprs));
}

Expr cast(const Expr& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (const auto* known = x.as<Constant>()) return constant(known->value.cast(dtype));
  return {dtype, Cast{}, {x}};
}

Expr bitcast(const Expr& x, DType dtype) {
  if (size_of(x.dtype()) != size_of(dtype) ||
      (x.dtype() == DType::kBool) != (dtype == DType::kBool))
    fail("the bits of {} can't be read as {}", name_of(x.dtype()), name_of(dtype));
  return x.dtype() == dtype ? x : Expr(dtype, Bitcast{}, {x});
}

Expr load(Buffer buffer, std::vector<Dim> indices) {
  const Type& type = buffer->type;
  if (std::ssize(indices) != type.rank()) {
    fail("'{}' has {} axes, but is read at {}", buffer->name, type.rank(), to_string(indices));
  }
  return {type.dtype, Load{std::move(buffer), std::move(indices)}};
}

Expr choose(const Expr& condition, const Expr& then, const Expr& otherwise, bool rarely) {
  if (condition.dtype() != DType::kBool || then.dtype() != otherwise.dtype()) {
    fail("a choice takes a bool and two of one dtype, not {}, {} and {}",
         name_of(condition.dtype()), name_of(then.dtype()), name_of(otherwise.dtype()));
  }
  if (const auto* known = condition.as<Constant>()) {
    return known->value.bits() != 0 ? then : otherwise;
  }
  return {then.dtype(), Choose{rarely}, {condition, then, otherwise}};
}

Expr let(const Symbol& symbol, const Expr& value, const Expr& body) {
  return {body.dtype(), Let{symbol}, {value, body}};
}

void visit(const Expr& root, const std::function<void(const Expr&)>& visitor) {
  std::unordered_set<const void*> seen;
  const auto walk = [&](const auto& self, const Expr& expr) -> void {
    if (!seen.insert(expr.identity()).second) return;
    for (const Expr& operand : expr.operands()) self(self, operand);
    visitor(expr);
  };
  walk(walk, root);
}

Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<const void*, Expr> done;
  visit(root, [&](const Expr& expr) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) operands.push_back(done.at(operand.identity()));
    const bool same =
        std::ranges::equal(operands, expr.operands(), {}, &Expr::identity, &Expr::identity);
    Expr updated = expr;
    if (!same) updated = Expr(expr.dtype(), expr.form(), std::move(operands));
    done[expr.identity()] = rule(updated);
  });
  return done.at(root.identity());
}

Expr substitute(const Expr& root, const Substitution& values) {
  return rewrite(root, [&](const Expr& expr) {
    return match(
        expr.form(), [&](const IndexValue& e) { return index_value(substitute(e.index, values)); },
        [&](const NonNegative& e) { return less_equal(0, substitute(e.index, values)); },
        [&](const Choose& e) {
          return choose(expr.operand(0), expr.operand(1), expr.operand(2), e.rarely);
        },
        [&](const CheckedIndex& e) {
          return Expr(DType::kI64, CheckedIndex{substitute(e.extent, values), e.site},
                      expr.operands());
        },
        [&](const Load& e) {
          std::vector<Dim> indices = e.indices;
          for (Dim& index : indices) index = substitute(index, values);
          return load(e.buffer, std::move(indices));
        },
        [&](const auto&) { return expr; });
  });
}

std::optional<int> repeats_in(const Dim& position, const Symbol& axis, int lanes) {
  for (int times = 2; times < lanes; times *= 2) {
    const Symbol run = Symbol::index("run", ceil_div(axis.extent(), times));
    const Symbol within = Symbol::index("within", times);
    const Dim parted = substitute(position, {{axis, run * times + within}});
    if (!depends_on(parted, within) && stride_in(parted, run) == Dim(1)) return times;
  }
  return std::nullopt;
}

std::vector<Load> loads_in(const Expr& root) {
  std::vector<Load> loads;
  visit(root, [&](const Expr& node) {
    if (const auto* load = node.as<Load>()) loads.push_back(*load);
  });
  return loads;
}

Expr usual_path(const Expr& root) {
  return rewrite(root, [](const Expr& expr) {
    const auto* choice = expr.as<Choose>();
    return choice && choice->rarely ? expr.operand(2) : expr;
  });
}

Expr sum(const Symbol& index, const Expr& term) { return {term.dtype(), Sum{index}, {term}}; }

int64_t cost_of(const Expr& root) {
  int64_t cost = 0;
  visit(usual_path(root), [&](const Expr& expr) {
    if (const auto* op = expr.as<Apply>()) {
      cost += info(op->op).cost;
    } else if (!expr.as<Constant>() && !expr.as<Tuple>() && !expr.as<Field>()) {
      ++cost;
    }
  });
  return cost;
}

}  // namespace cinter::loop
