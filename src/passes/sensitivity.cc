#include "passes/sensitivity.h"

#include <algorithm>

#include "base/overloaded.h"

namespace cinter::passes {

using enum ScalarOp;

bool depends_on_order(const Program& program, const Node& node) {
  const auto rounds = [](ScalarOp combiner) { return combiner == kAdd || combiner == kMul; };
  if (const auto* tuple = node.as<op::ReduceTuple>()) {
    return std::ranges::any_of(tuple->combiner->nodes, [&](const Node& inner) {
      const auto* o = inner.as<op::Elementwise>();
      return o && o->op != kSelect && o->op != kMin && o->op != kMax &&
             is_float(tuple->combiner->type(inner.results[0]).dtype);
    });
  }
  const bool combines = match(
      node.op, [&](const op::Reduce& o) { return rounds(o.combiner); },
      [&](const op::ReduceWindow& o) { return rounds(o.combiner); },
      [](const op::MaskedConvolution&) { return true; },
      [&](const auto&) { return kind_of(node.op) == OpKind::kContraction; });
  return combines && is_float(program.type(node.results[0]).dtype);
}

bool is_discontinuous(const Program& program, const Node& node) {
  if (node.operands.empty()) return false;
  if (const auto* tuple = node.as<op::ReduceTuple>()) {
    return std::ranges::any_of(tuple->combiner->nodes, [&](const Node& inner) {
      return is_discontinuous(*tuple->combiner, inner);
    });
  }
  const DType from = program.type(node.operands[0]).dtype;
  const bool jumps = match(
      node.op,
      [](const op::Elementwise& o) {
        return info(o.op).compares || o.op == kFloor || o.op == kCeil || o.op == kRound ||
               o.op == kRem;
      },
      [&](const op::Cast& o) { return !is_float(o.dtype) || size_of(o.dtype) <= size_of(from); },
      [](const op::Quantize&) { return true; }, [](const op::Bitcast&) { return true; },
      [](const op::Sort&) { return true; }, [](const auto&) { return false; });
  return jumps && is_float(from);
}

}  // namespace cinter::passes
