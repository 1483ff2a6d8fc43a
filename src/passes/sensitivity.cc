#include "passes/sensitivity.h"

#include "base/overloaded.h"

namespace cinter::passes {

using enum ScalarOp;

bool depends_on_order(const Program& program, const Node& node) {
  const auto rounds = [](ScalarOp combiner) { return combiner == kAdd || combiner == kMul; };
  const bool combines = match(
      node.op, [&](const op::Reduce& o) { return rounds(o.combiner); },
      [&](const op::ReduceWindow& o) { return rounds(o.combiner); },
      [](const op::MaskedConvolution&) { return true; },
      [&](const auto&) { return kind_of(node.op) == OpKind::kContraction; });
  return combines && is_float(program.type(node.results[0]).dtype);
}

bool is_discontinuous(const Program& program, const Node& node) {
  if (node.operands.empty()) return false;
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
