#include "passes/cleanup.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "base/tensor.h"
#include "graph/rewriter.h"
#include "reference/interpreter.h"

namespace cinter::passes {
namespace {

std::size_t hash_of(const Node& node, const std::vector<Value>& operands) {
  std::vector<ValueId> ids;
  for (const Value operand : operands) ids.push_back(operand.id());
  const std::size_t hash = hash_bytes(std::as_bytes(std::span(ids)), node.op.index());
  const auto* constant = node.as<op::Constant>();
  if (!constant) return hash;
  constexpr int64_t kSample = 64;
  const Tensor& tensor = constant->value;
  return hash_bytes(bytes_of(tensor).first(std::min(tensor.bytes(), kSample)), tensor.size());
}

/// Whether a value is small enough to fold. The limit covers the statistics of a wide batch norm.
bool is_small(const Type& type) {
  constexpr int64_t kMaxElements = 4096;
  return is_static(type.shape) && type.size().value() <= kMaxElements;
}

/// The elements of a small constant, broadcast or iota. The last two are not folded on their own,
/// only as operands of an op that folds.
std::optional<Tensor> small_constant(Value value) {
  if (!is_small(value.type())) return std::nullopt;
  if (const auto* constant = value.from<op::Constant>()) return constant->value;
  std::vector<Tensor> operands;
  if (value.from<op::Broadcast>()) {
    const std::optional<Tensor> source = small_constant(value.operand(0));
    if (!source) return std::nullopt;
    operands.push_back(*source);
  } else if (!value.from<op::Iota>()) {
    return std::nullopt;
  }
  return reference::evaluate(*value.producer(), operands, {&value.type(), 1}).front();
}

}  // namespace

Program remove_dead_code(const Program& program) {
  const std::vector<bool> live = find_live_nodes(program);
  Rewriter rewriter(program);
  for (std::size_t position = 0; position < live.size(); ++position) {
    if (live[position]) rewriter.keep(program.nodes[position]);
  }
  return rewriter.finish();
}

Program merge_duplicates(const Program& program) {
  std::unordered_multimap<std::size_t, Value> seen;
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) {
    const std::vector<Value> operands = rewriter.operands_of(node);
    const std::size_t hash = hash_of(node, operands);
    for (auto [entry, end] = seen.equal_range(hash); entry != end; ++entry) {
      const Node& other = *entry->second.producer();
      if (std::ranges::equal(other.operands, operands, {}, {}, &Value::id) && other.op == node.op) {
        return entry->second;
      }
    }
    return seen.emplace(hash, rewriter.builder().emit(node.op, operands))->second;
  });
}

Program fold_constants(const Program& program) {
  const std::vector<bool> fixed = find_fixed_values(program);
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const Type& type = program.type(node.results[0]);
    if (const auto* full = node.as<op::Full>()) {
      const Value one = rewriter.builder().emit(op::Constant{full->value.reshaped({})});
      return rewriter.builder().emit(op::Broadcast{type.shape}, {one});
    }
    if (!fixed[node.results[0]]) return {};
    if (node.as<op::Reshape>()) {
      const auto* constant = rewriter[node.operands[0]].from<op::Constant>();
      if (constant)
        return rewriter.builder().emit(
            op::Constant{constant->value.reshaped(evaluate(type.shape, {}))});
    }
    const OpKind kind = kind_of(node.op);
    if (!is_small(type) || kind == OpKind::kBroadcast || kind == OpKind::kOpaque ||
        (kind == OpKind::kSource && !node.as<op::Size>())) {
      return {};
    }
    std::vector<Tensor> operands;
    for (const Value operand : rewriter.operands_of(node)) {
      const std::optional<Tensor> known = small_constant(operand);
      if (!known) return {};
      operands.push_back(*known);
    }
    try {
      return rewriter.builder().emit(
          op::Constant{reference::evaluate(node, operands, {&type, 1}).front()});
    } catch (const Error& error) {
      // An index out of range is only an error if a run gets there.
      if (error.kind() != Error::Kind::kBadInput) throw;
      return {};
    }
  });
}

}  // namespace cinter::passes
