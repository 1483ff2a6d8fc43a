#include "passes/attention.h"

#include <algorithm>
#include <map>

#include "cost/attention.h"
#include "fusion/group_body.h"
#include "fusion/quantization.h"
#include "graph/views.h"

namespace cinter::passes {
namespace {

using fusion::Attention;

/// Whether only the attention reads what lies between its two matmuls.
bool is_private(const Program& program, const Attention& attention, const std::vector<int>& uses) {
  std::map<ValueId, int> own_uses;
  for (const int position : attention.nodes) {
    for (const ValueId operand : program.nodes[position].operands) ++own_uses[operand];
  }
  return std::ranges::all_of(attention.nodes, [&](int position) {
    const Node& node = program.nodes[position];
    return &node == attention.result || own_uses[node.results[0]] == uses[node.results[0]];
  });
}

/// Whether `node` only moves a value that nothing else reads, as the joining of heads does.
bool is_sole_view(const Node& node, const std::vector<int>& uses) {
  return (node.as<op::Reshape>() || node.as<op::Transpose>()) && uses[node.operands[0]] == 1;
}

bool is_scalar(const Program& program, ValueId value) {
  return program.type(behind_views(program, value)).size() == 1;
}

/// Whether `value` follows from positions and sizes alone, by a few cheap ops.
bool is_a_position(const Program& program, ValueId value, int depth = 0) {
  constexpr int kDeepest = 4;
  const Node* node = program.producer(behind_views(program, value));
  if (!node || node->as<op::Iota>() || node->as<op::Size>()) return node != nullptr;
  if (node->as<op::Constant>()) return is_scalar(program, value);
  return depth < kDeepest && (applies(node, ScalarOp::kAdd) || applies(node, ScalarOp::kSub)) &&
         std::ranges::all_of(
             node->operands, [&](ValueId x) { return is_a_position(program, x, depth + 1); });
}

/// Whether the attention should compute the result of `node` wherever it reads that.
bool is_inlined(const Program& program, const Node& node, const Attention& attention) {
  if (const auto* constant = node.as<op::Constant>()) return constant->value.size() == 1;
  if (is_a_position(program, node.results[0])) return true;
  if (is_view(node) || fusion::is_widening_cast(program, node)) return true;
  if (applies(&node, ScalarOp::kMul) && is_scalar(program, node.operands[1])) return true;
  const auto* elementwise = node.as<op::Elementwise>();
  if (elementwise ? info(elementwise->op).cost > 2 : !node.as<op::Cast>()) return false;
  const Shape& shape = program.type(node.results[0]).shape;
  const Shape plane = {attention.rows, attention.keys};
  const bool is_operand = std::ranges::count(attention.logits->operands, node.results[0]) > 0;
  return !is_operand && shape.size() >= 2 && std::ranges::equal(std::span(shape).last(2), plane);
}

std::set<int> with_inlined_operands(const Program& program, const Attention& attention) {
  // Each of them runs for every score of every head.
  constexpr std::size_t kMostNodes = 96;
  std::set<int> nodes = attention.nodes;
  std::vector<int> pending(nodes.begin(), nodes.end());
  for (std::size_t next = 0; next < pending.size() && nodes.size() < kMostNodes; ++next) {
    for (const ValueId operand : program.nodes[pending[next]].operands) {
      const Node* node = program.producer(operand);
      if (node && is_inlined(program, *node, attention) &&
          nodes.insert(program.values[operand].node).second)
        pending.push_back(program.values[operand].node);
    }
  }
  return nodes;
}

}  // namespace

Program group_attention(const Program& program, const Target& target) {
  const std::vector<int> uses = program.use_counts();
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const Node* matmul = &node;
    std::set<int> views;
    for (; matmul && is_sole_view(*matmul, uses); matmul = program.producer(matmul->operands[0]))
      views.insert(program.values[matmul->results[0]].node);
    const std::optional<Attention> attention =
        matmul ? fusion::find_attention(program, *matmul) : std::nullopt;
    if (!attention || !cost::suits_flash(*attention, target) ||
        !is_private(program, *attention, uses))
      return {};
    // Each view in turn makes a larger group, and leaves the one before unused.
    views.merge(with_inlined_operands(program, *attention));
    fusion::emit_fusion(fusion::extract_body(program, views, node.results), matmul->source,
                        rewriter);
    return rewriter[node.results[0]];
  });
}

}  // namespace cinter::passes
