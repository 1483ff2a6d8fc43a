#include "fusion/attention.h"

#include <algorithm>
#include <limits>
#include <map>
#include <span>

#include "base/tensor.h"
#include "graph/views.h"

namespace cinter::fusion {
namespace {

using enum ScalarOp;

/// Walks back from the second matmul. Each step gives nothing if the op there is another.
class Matcher {
 public:
  explicit Matcher(const Program& program) : program_(program) {}

  std::optional<Attention> run(const Node& result) {
    if (!is_matmul_of_rows(result) || program_.type(result.operands[0]).dtype != DType::kF32)
      return std::nullopt;
    const Shape& shape = program_.type(result.operands[0]).shape;
    plane_ = {shape.end()[-2], shape.back()};

    // weights = e / total, total = sum(e), e = exp(scores - top), top = max(scores).
    const ValueId weights = past_reshapes(result.operands[0]);
    const std::optional<ValueId> total = divisor_of(weights);
    const Node* e = total ? step(take(weights)->operands[0], kExp) : nullptr;
    const Node* shifted = e ? step(e->operands[0], kSub) : nullptr;
    if (!shifted) return std::nullopt;
    const ValueId scores = shifted->operands[0];
    const std::optional<bool> has_least_total = reduces(*total, kAdd, e->results[0], 1);
    const std::optional<bool> has_least_top = reduces(past_broadcast(shifted->operands[1]), kMax,
                                                      scores, std::numeric_limits<float>::lowest());
    if (!has_least_total || has_least_total != has_least_top || !leads_to_logits(scores) ||
        logits_.size() != 1)
      return std::nullopt;

    const Node* logits = *logits_.begin();
    const Dim& head_size = program_.type(logits->operands[0]).shape.back();
    const Dim& value_size = program_.type(result.results[0]).shape.back();
    if (!head_size.is_constant() || !value_size.is_constant()) return std::nullopt;
    take(result.results[0]);
    return Attention{logits,
                     scores,
                     &result,
                     *has_least_top,
                     mask_of(scores),
                     plane_[0],
                     plane_[1],
                     head_size.value(),
                     value_size.value(),
                     program_.type(logits->operands[0]).dtype,
                     std::move(nodes_)};
  }

 private:
  [[nodiscard]] bool is_matmul_of_rows(const Node& node) const {
    const auto* dot = node.as<op::Dot>();
    return dot && dot->accumulator == DType::kF32 &&
           arithmetic_type(program_.type(node.operands[0]).dtype) == DType::kF32 &&
           program_.type(node.operands[0]).rank() >= dot->batch_rank + 2;
  }

  [[nodiscard]] bool has_plane(ValueId value) const {
    const Shape& shape = program_.type(value).shape;
    return shape.size() >= 2 && std::ranges::equal(std::span(shape).last(2), plane_);
  }

  const Node* take(ValueId value) {
    nodes_.insert(program_.values[value].node);
    return program_.producer(value);
  }

  template <class O>
  [[nodiscard]] bool is(ValueId value) const {
    return program_.producer(value) && program_.producer(value)->as<O>();
  }

  const Node* step(ValueId value, ScalarOp op) {
    return applies(program_.producer(value), op) ? take(value) : nullptr;
  }

  ValueId past_reshapes(ValueId value) {
    while (is<op::Reshape>(value) && has_plane(program_.producer(value)->operands[0]))
      value = take(value)->operands[0];
    return value;
  }

  ValueId past_broadcast(ValueId value) {
    return is<op::Broadcast>(value) ? take(value)->operands[0] : value;
  }

  /// `y`, if `value` is `x / broadcast(y)` or `x * broadcast(1 / y)`.
  std::optional<ValueId> divisor_of(ValueId value) {
    if (const Node* quotient = step(value, kDiv)) return past_broadcast(quotient->operands[1]);
    const Node* product = step(value, kMul);
    const Node* inverse = product ? step(past_broadcast(product->operands[1]), kDiv) : nullptr;
    return inverse && is_all(inverse->operands[0], 1) ? std::optional(inverse->operands[1])
                                                      : std::nullopt;
  }

  [[nodiscard]] bool is_all(ValueId value, double number) const {
    const Node* node = program_.producer(behind_views(program_, value));
    const auto* constant = node ? node->as<op::Constant>() : nullptr;
    return constant && constant->value.size() == 1 &&
           element(constant->value, 0).to_double() == number;
  }

  /// Nothing unless `value` is a reduction of each row of `terms`, with its axis kept. Else whether
  /// that is raised to at least `least`.
  std::optional<bool> reduces(ValueId value, ScalarOp combiner, ValueId terms, double least) {
    const Node* raised = step(value, kMax);
    if (raised && !is_all(raised->operands[1], least)) return std::nullopt;
    if (raised) value = raised->operands[0];
    Shape kept = program_.type(terms).shape;
    kept.back() = 1;
    if (!is<op::Reshape>(value) || program_.type(value).shape != kept) return std::nullopt;
    value = take(value)->operands[0];
    const op::Reduce wanted{combiner, {program_.type(terms).rank() - 1}};
    if (!is<op::Reduce>(value) || take(value)->op != Op(wanted) ||
        take(value)->operands[0] != terms)
      return std::nullopt;
    return raised != nullptr;
  }

  /// Whether `value` follows element by element from the result of a matmul.
  bool leads_to_logits(ValueId value) {
    // Far more than a scale, a cap, a bias and a mask take.
    constexpr std::size_t kMostValues = 64;
    const Node* node = program_.producer(value);
    if (!node || !has_plane(value)) return false;
    if (const auto known = leads_.find(value); known != leads_.end()) return known->second;
    bool& leads = leads_[value];
    if (is_matmul_of_rows(*node)) {
      logits_.insert(node);
      leads = true;
    } else if (leads_.size() < kMostValues &&
               (node->as<op::Elementwise>() || node->as<op::Reshape>())) {
      for (const ValueId operand : node->operands) leads |= leads_to_logits(operand);
    }
    if (leads) take(value);
    return leads;
  }

  Attention::Mask mask_of(ValueId value, int depth = 0) {
    using enum Attention::Mask;
    constexpr int kDeepest = 12;
    value = behind_views(program_, value);
    const Node* node = program_.producer(value);
    if (!has_plane(value) || plane_[0] == 1 || logits_.contains(node)) return kNone;
    if (!node || depth == kDeepest || kind_of(node->op) != OpKind::kElementwise) return kMatrix;
    Attention::Mask mask = nodes_.contains(program_.values[value].node) ? kNone : kFormula;
    for (const ValueId operand : node->operands) mask = std::max(mask, mask_of(operand, depth + 1));
    return mask;
  }

  const Program& program_;
  Shape plane_;
  std::set<int> nodes_;
  std::set<const Node*> logits_;
  std::map<ValueId, bool> leads_;
};

}  // namespace

std::optional<Attention> find_attention(const Program& program, const Node& node) {
  return Matcher(program).run(node);
}

std::optional<Attention> as_attention(const Program& group) {
  const Node* last = group.outputs.size() == 1 ? group.producer(group.outputs[0].value) : nullptr;
  std::set<const Node*> views;
  for (; last && (last->as<op::Reshape>() || last->as<op::Transpose>());
       last = group.producer(last->operands[0]))
    views.insert(last);
  std::optional<Attention> attention = last ? find_attention(group, *last) : std::nullopt;
  if (!attention) return std::nullopt;
  const auto is_part = [&](ValueId x) { return attention->nodes.contains(group.values[x].node); };
  for (const Node& node : group.nodes) {
    if (node.results.empty() || is_part(node.results[0]) || views.contains(&node)) continue;
    const OpKind kind = kind_of(node.op);
    if (kind == OpKind::kReduction || kind == OpKind::kContraction || kind == OpKind::kOpaque ||
        std::ranges::any_of(node.operands, is_part))
      return std::nullopt;
  }
  return is_part(last->operands[1]) ? std::nullopt : attention;
}

}  // namespace cinter::fusion
