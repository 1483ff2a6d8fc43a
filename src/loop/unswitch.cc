#include "loop/unswitch.h"

#include <algorithm>
#include <optional>

#include "base/dim_bounds.h"

namespace cinter::loop {
namespace {

/// Unrolled loops around a vector loop, around one store.
struct Tile {
  std::vector<Symbol> indices;
  Store* store;
};

std::optional<Tile> tile_in(Stmt& stmt) {
  std::vector<Symbol> indices;
  For* loop = std::get_if<For>(&stmt.form);
  for (; loop && loop->kind == LoopKind::kUnrolled && loop->body.size() == 1;
       loop = std::get_if<For>(&loop->body.front().form))
    indices.push_back(loop->index);
  if (indices.empty() || !loop || loop->kind != LoopKind::kVector || loop->body.size() != 1)
    return std::nullopt;
  indices.push_back(loop->index);
  Store* store = std::get_if<Store>(&loop->body.front().form);
  return store ? std::optional(Tile{indices, store}) : std::nullopt;
}

/// The indices that `condition` requires not to be negative, unless it tests anything else.
std::optional<Shape> tests_in(const Expr& condition) {
  if (const auto* test = condition.as<NonNegative>()) return Shape{test->index};
  const auto* op = condition.as<Apply>();
  if (!op || op->op != ScalarOp::kAnd) return std::nullopt;
  std::optional<Shape> left = tests_in(condition.operand(0));
  const std::optional<Shape> right = tests_in(condition.operand(1));
  if (!left || !right) return std::nullopt;
  left->insert(left->end(), right->begin(), right->end());
  return left;
}

/// The choice in `root`, if it has just one, and binds no index that this could test.
Expr sole_choice(const Expr& root) {
  Expr choice;
  int count = 0;
  visit(root, [&](const Expr& expr) {
    if (expr.as<Choose>()) choice = expr;
    count += expr.as<Choose>() ? 1 : expr.as<Let>() || expr.as<Sum>() ? 2 : 0;
  });
  return count == 1 ? choice : Expr();
}

/// Replaces `stmt` by a branch between two versions of it, if it is such a tile.
bool unswitch(Stmt& stmt) {
  const std::optional<Tile> tile = tile_in(stmt);
  const Expr choice = tile && tile->store->combiner ? sole_choice(tile->store->value) : Expr();
  const std::optional<Shape> tests = choice ? tests_in(choice.operand(0)) : std::nullopt;
  if (!tile || !tests) return false;
  std::optional<Dim> shared;
  Expr own = constant(DType::kBool, 1);
  for (const Dim& test : *tests) {
    if (std::ranges::any_of(tile->indices, [&](const Symbol& i) { return depends_on(test, i); })) {
      own = own & less_equal(0, test);
    } else {
      shared = min(shared.value_or(test), test);
    }
  }
  if (!shared) return false;

  const Expr value = tile->store->value;
  const auto version = [&](const Expr& condition) {
    tile->store->value = rewrite(value, [&](const Expr& expr) {
      return expr.as<Choose>() ? choose(condition, expr.operand(1), expr.operand(2)) : expr;
    });
    return Block{stmt};
  };
  stmt = {If{*shared, version(own), version(constant(DType::kBool, 0))}};
  return true;
}

}  // namespace

void unswitch_padding(Block& block) {
  for (Stmt& stmt : block) {
    if (unswitch(stmt)) continue;
    for (Block* inner : blocks_in(stmt)) unswitch_padding(*inner);
  }
}

}  // namespace cinter::loop
