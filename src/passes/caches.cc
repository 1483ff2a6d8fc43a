#include "passes/caches.h"

#include <algorithm>

#include "graph/rewriter.h"

namespace cinter::passes {

Program append_in_place(const Program& program) {
  const std::vector<int> uses = program.use_counts();
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const auto* concat = node.as<op::Concat>();
    if (!concat || node.operands.size() != 2) return {};
    const ValueId past = node.operands[0];
    if (!as_symbol(program.type(past).shape[concat->axis]) || program.producer(past) ||
        uses[past] > 1 ||
        std::ranges::count(program.outputs, node.results[0], &Program::Named::value) != 1)
      return {};
    const Shape& shape = program.type(node.results[0]).shape;
    const Shape lines(shape.begin(), shape.begin() + concat->axis);
    std::vector<Value> operands = rewriter.operands_of(node);
    operands.push_back(rewriter.builder().full(lines, kMaxDim, DType::kI64));
    return rewriter.builder().emit(op::Append{concat->axis, shape[concat->axis]}, operands);
  });
}

}  // namespace cinter::passes
