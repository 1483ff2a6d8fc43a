#include "fusion/dequantize_on_load.h"

#include <algorithm>

#include "fusion/contraction.h"
#include "graph/views.h"

namespace cinter::fusion {
namespace {

bool leads_to_widening(const Program& program, ValueId value, int64_t size, int steps) {
  // The scales of a block are fewer than its packed fields.
  constexpr int64_t kMostInAWord = 8;
  const Node* node = program.producer(value);
  const Dim own = program.type(value).size();
  if (!node || steps == 0 || !own.is_constant() || own.value() * kMostInAWord < size) return false;
  if (widens(program, *node)) return true;
  const auto* arithmetic = node->as<op::Elementwise>();
  if (!is_view(*node) && !node->as<op::Cast>() && !(arithmetic && info(arithmetic->op).cost == 1))
    return false;
  return std::ranges::any_of(node->operands, [&](ValueId operand) {
    return leads_to_widening(program, operand, size, steps - 1);
  });
}

}  // namespace

bool is_dequantized_on_load(const Program& program, ValueId value) {
  constexpr int64_t kLeastElements = 4096;
  const Dim size = program.type(value).size();
  return size.is_constant() && size.value() > kLeastElements &&
         is_widened_part(program, value, size.value());
}

bool is_widened_part(const Program& program, ValueId part, int64_t size) {
  constexpr int kMostSteps = 14;
  return leads_to_widening(program, part, size, kMostSteps);
}

bool widens(const Program& program, const Node& node) {
  const auto* cast = node.as<op::Cast>();
  return cast && size_of(cast->dtype) > size_of(program.type(node.operands[0]).dtype);
}

bool can_dequantize_on_load(const Program& program, const Node& node, std::size_t operand) {
  if (node.as<op::Gather>()) return operand == 0;
  return kind_of(node.op) == OpKind::kContraction && operand == 1 && is_gemm(program, node) &&
         multiply_of(node) == ScalarOp::kMul;
}

}  // namespace cinter::fusion
