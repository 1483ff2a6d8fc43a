#include "ops/control.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ops/ops.h"

namespace cinter::ops {
namespace {

/// Whether `x` is at most `depth` ops away from constants alone.
bool is_weight(Value x, int depth = 8) {
  if (x.from<op::Constant>()) return true;
  const Node* node = x.producer();
  if (!node || depth == 0 || node->operands.empty() || node->results.size() > 1 ||
      kind_of(node->op) == OpKind::kOpaque || !is_static(x.shape()))
    return false;
  return std::ranges::all_of(node->operands, [&](ValueId operand) {
    return is_weight({&x.builder(), operand}, depth - 1);
  });
}

Region shared(Program program) { return std::make_shared<const Program>(std::move(program)); }

std::vector<Type> types_of(const Values& values) {
  std::vector<Type> types;
  for (const Value value : values) types.push_back(value.type());
  return types;
}

void append(Values& list, const Values& more) { list.insert(list.end(), more.begin(), more.end()); }

/// Adds each axis on which the two differ to `varying`, and tells whether any was new.
bool find_varying(const std::vector<Type>& a, const std::vector<Type>& b, std::string_view what,
                  std::vector<op::Varying>& varying) {
  if (a.size() != b.size()) fail("{} {} values, and then {}", what, a.size(), b.size());
  const std::size_t known = varying.size();
  for (int i = 0; i < std::ssize(a); ++i) {
    if (a[i].dtype != b[i].dtype || a[i].rank() != b[i].rank())
      fail("{} {}, and then {}, as value {}", what, to_string(a[i]), to_string(b[i]), i);
    for (int axis = 0; axis < a[i].rank(); ++axis) {
      const auto is_this = [&](const op::Varying& v) { return v.result == i && v.axis == axis; };
      if (a[i].shape[axis] != b[i].shape[axis] && std::ranges::none_of(varying, is_this))
        varying.push_back({i, axis, Symbol("varying")});
    }
  }
  return varying.size() > known;
}

/// Whether `size` has no value outside `body`.
bool is_local(const Dim& size, const Program& body) {
  return std::ranges::any_of(body.nodes, [&](const Node& node) {
    return std::ranges::any_of(bound_by(node.op),
                               [&](const Symbol& s) { return depends_on(size, s); });
  });
}

}  // namespace

Value Body::capture(Value outer) {
  if (!outer) return outer;
  if (const auto found = known_.find(outer.id()); found != known_.end()) return found->second;
  if (!is_weight(outer)) {
    captured_.push_back(outer);
    return known_[outer.id()] = builder_.input("", outer.type());
  }
  Values operands;
  for (const ValueId operand : outer.producer()->operands)
    operands.push_back(capture({&outer.builder(), operand}));
  return known_[outer.id()] = builder_.emit(outer.producer()->op, operands);
}

Value Body::row(Value outer, Value iteration, int axis) {
  Shape shape = outer.shape();
  if (shape[axis] != 0) return take(capture(outer), iteration, axis);
  // The loop never runs, but its body must still have types.
  shape.erase(shape.begin() + axis);
  return builder_.full(shape, 0, outer.dtype());
}

Program Body::finish(const Values& results) {
  for (const Value result : results) builder_.output("", result);
  return builder_.build();
}

Values choose(Value condition, const Branch& then, const Branch& otherwise) {
  Builder& builder = condition.builder();
  Body first(builder);
  Body second(builder);
  const Values a = then(first);
  const Values b = otherwise(second);
  std::vector<op::Varying> varying;
  find_varying(types_of(a), types_of(b), "the branches give", varying);

  // Both branches take the values that either one captures.
  Program then_body = first.finish(a);
  Program else_body = second.finish(b);
  add_unused_inputs(then_body, types_of(second.captured()));
  add_unused_inputs(else_body, types_of(first.captured()));
  std::ranges::rotate(else_body.inputs, else_body.inputs.begin() + std::ssize(second.captured()));
  Values operands = {reshape(condition, {})};
  append(operands, first.captured());
  append(operands, second.captured());
  return builder.emit_all(
      op::If{shared(std::move(then_body)), shared(std::move(else_body)), varying}, operands);
}

Values repeat(Value limit, Value start, const Values& initial, const Step& step) {
  Builder& builder = (limit ? limit : start).builder();
  const auto both = [](Value a, Value b) { return a && b ? a & b : a ? a : b; };
  Values operands = {both(start, limit ? greater(limit, 0) : Value()), size_value(builder, 0)};
  append(operands, initial);

  for (op::While loop;;) {
    std::vector<Type> types = types_of({operands.begin() + 1, operands.end()});
    for (const auto& [result, axis, size] : loop.varying) types[result].shape[axis] = size;
    Body body(builder);
    Values carried;
    for (const Type& type : types) carried.push_back(body.builder().input("", type));
    const Iteration iteration = step(body, carried[0], {carried.begin() + 1, carried.end()});

    Values next = {carried[0] + 1};
    append(next, iteration.carried);
    if (find_varying(types, types_of(next), "the loop carries", loop.varying)) continue;

    const Value more = both(iteration.more, limit ? less(next[0], body.capture(limit)) : Value());
    if (!more) fail("the loop never ends");
    next.insert(next.begin(), more);
    append(next, iteration.rows);
    loop.body = shared(body.finish(next));
    for (const Value row : iteration.rows) {
      if (std::ranges::any_of(row.shape(),
                              [&](const Dim& size) { return is_local(size, *loop.body); }))
        fail("the rows to stack may differ in shape between iterations: {}", to_string(row.type()));
      loop.stacked.emplace_back("turns");
    }
    append(operands, body.captured());
    const Values results = builder.emit_all(loop, operands);
    return {results.begin() + 1, results.end()};
  }
}

Values repeat(Builder& builder, const Dim& count, const Values& initial, const Step& step) {
  Values results = repeat(size_value(builder, count), {}, initial, step);
  for (Value& stack : std::span(results).subspan(initial.size())) stack = slice(stack, 0, 0, count);
  return results;
}

}  // namespace cinter::ops
