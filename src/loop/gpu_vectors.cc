// A GPU thread computes one element at a time, but can move 16 aligned bytes at once. So a vector
// loop becomes wide loads, an unrolled loop, and a wide store:
//
//     vector i < 4: y[4 * n + i] = exp(x[4 * n + i])
//     =>  a = x[4 * n : 4 * n + 4]; unrolled i < 4: b[i] = exp(a[i]); y[4 * n : 4 * n + 4] = b

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/dim_bounds.h"
#include "loop/gpu_mapping.h"

namespace cinter::loop {
namespace {

using Memory = Array::Memory;

/// Indices that are not negative wherever some expression is evaluated.
using Conditions = std::vector<Dim>;

class AccessVectorizer {
 public:
  explicit AccessVectorizer(const For& loop) : lane_(loop.index), width_(loop.width) {}

  Block run(Store store) {
    std::map<const void*, Expr> done;
    store.value = widen(store.value, {}, done);
    std::optional<Stmt> write;
    if (!store.combiner && is_wide(store.buffer, store.index)) {
      const Buffer held = hold(store.buffer);
      write = copy({store.buffer, store.index, load(held, {lane_}), std::nullopt});
      store.buffer = held;
      store.index = lane_;
    }
    code_.push_back({For{lane_, LoopKind::kUnrolled, 0, {{std::move(store)}}}});
    if (write) code_.push_back(*std::move(write));
    for (const Buffer& held : held_) code_ = {{Allocate{held, std::move(code_)}}};
    return std::move(code_);
  }

  /// `store` as copies that go straight from global to shared memory, if it is one of 16 bytes.
  /// Where it pads, it stores the constant.
  [[nodiscard]] std::optional<Block> as_async_copy(Store store) const {
    if (store.combiner || store.buffer->memory != Memory::kShared ||
        width_ * size_of(store.value.dtype()) != 16 || !is_wide(store.buffer, store.index))
      return std::nullopt;
    const Expr value = store.value;
    if (const auto* read = value.as<Load>()) {
      const bool is_plain =
          read->buffer->memory == Memory::kGlobal && is_wide(read->buffer, read->indices.front());
      return is_plain ? std::optional(Block{copy(store)}) : std::nullopt;
    }
    Conditions conditions;
    if (!value.as<Choose>() || !value.operand(2).as<Constant>() ||
        !assume(value.operand(0), true, conditions))
      return std::nullopt;
    store.value = value.operand(1);
    std::optional<Block> code = as_async_copy(store);
    if (!code || conditions.empty()) return code;
    store.value = value.operand(2);
    Dim least = conditions.front();
    for (const Dim& condition : conditions) least = min(least, condition);
    return Block{{If{least, *std::move(code), AccessVectorizer(*this).run(store)}}};
  }

 private:
  struct Fetched {
    Load read;
    Conditions conditions;
    Expr lanes;
  };

  [[nodiscard]] bool is_wide(const Buffer& buffer, const Dim& index) const {
    return buffer->memory != Memory::kRegisters && stride_in(index, lane_) == Dim(1) &&
           divide_exactly(index - lane_, width_);
  }

  Buffer hold(const Buffer& buffer) {
    return held_.emplace_back(std::make_shared<const Array>(
        buffer->name + "_lanes", Type{buffer->type.dtype, {width_}}, Memory::kRegisters));
  }

  [[nodiscard]] Stmt copy(Store store) const {
    return {For{lane_, LoopKind::kVector, width_, {{std::move(store)}}}};
  }

  /// Adds what follows from `condition` being `truth`, unless that may differ from lane to lane.
  bool assume(const Expr& condition, bool truth, Conditions& conditions) const {
    if (const auto* known = condition.as<Constant>()) return (known->value.bits() != 0) == truth;
    if (const auto* op = condition.as<Apply>()) {
      return op->op == ScalarOp::kAnd && truth && assume(condition.operand(0), true, conditions) &&
             assume(condition.operand(1), true, conditions);
    }
    const auto* test = condition.as<NonNegative>();
    if (test == nullptr) return false;
    // Dividing keeps the sign, and drops the lane where the boundary falls between vectors.
    const Dim index = depends_on(test->index, lane_) ? floor_div(test->index, width_) : test->index;
    conditions.push_back(truth ? index : -index - 1);
    return !depends_on(index, lane_);
  }

  Expr widen(const Expr& expr, const Conditions& conditions, std::map<const void*, Expr>& done) {
    if (const auto found = done.find(expr.identity()); found != done.end()) return found->second;
    const auto* read = expr.as<Load>();
    if (read && is_wide(read->buffer, read->indices.front())) {
      const auto same = std::ranges::find_if(fetched_, [&](const Fetched& f) {
        return f.read.buffer == read->buffer && f.read.indices == read->indices &&
               f.conditions == conditions;
      });
      if (same != fetched_.end()) return same->lanes;
      const Buffer held = hold(read->buffer);
      Stmt fetch = copy({held, lane_, expr, std::nullopt});
      for (const Dim& condition : conditions) fetch = {If{condition, {std::move(fetch)}, {}}};
      code_.push_back(std::move(fetch));
      return fetched_.emplace_back(Fetched{*read, conditions, load(held, {lane_})}).lanes;
    }
    if (expr.operands().empty() || expr.as<Let>() || expr.as<Sum>()) return expr;

    std::vector<Expr> operands = expr.operands();
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (!expr.as<Choose>() || i == 0) {
        operands[i] = widen(operands[i], conditions, done);
      } else if (Conditions inner = conditions; assume(expr.operand(0), i == 1, inner)) {
        std::map<const void*, Expr> done_here = done;
        operands[i] = widen(operands[i], inner, done_here);
      }
    }
    return done[expr.identity()] = Expr(expr.dtype(), expr.form(), std::move(operands));
  }

  Symbol lane_;
  int width_;
  Block code_;
  std::vector<Buffer> held_;
  std::vector<Fetched> fetched_;
};

/// Unrolls a vector loop. Each lane is a compile-time constant, so that arrays indexed by it can
/// stay in registers.
Stmt lane_by_lane(const For& loop) {
  const Symbol lane = Symbol::index(loop.index.name(), most_iterations(loop));
  Block body = substitute(loop.body, {{loop.index, lane}});
  if (loop.index.extent() != lane.extent())
    body = {{If{loop.index.extent() - 1 - lane, std::move(body), {}}}};
  return {For{lane, LoopKind::kUnrolled, 0, std::move(body)}};
}

}  // namespace

void widen_accesses(Block& body, bool copies_async) {
  Block code;
  for (Stmt& stmt : body) {
    const auto* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::kVector) {
      for (Block* inner : blocks_in(stmt)) widen_accesses(*inner, copies_async);
      code.push_back(std::move(stmt));
      continue;
    }
    const auto* store = loop->body.size() == 1 ? loop->body.front().as<Store>() : nullptr;
    if (store && loop->width > 1 && loop->index.extent() == loop->width) {
      AccessVectorizer vectorizer(*loop);
      const std::optional<Block> copy =
          copies_async ? vectorizer.as_async_copy(*store) : std::nullopt;
      std::ranges::move(copy ? *copy : vectorizer.run(*store), std::back_inserter(code));
    } else {
      code.push_back(lane_by_lane(*loop));
    }
  }
  body = std::move(code);
}

}  // namespace cinter::loop
