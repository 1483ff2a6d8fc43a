#include "passes/caches.h"

#include <algorithm>
#include <map>

#include "graph/rewriter.h"
#include "ops/ops.h"

namespace cinter::passes {

namespace {

/// The node as an append, if it is one, or is a concat that extends a dynamic axis of its first
/// operand.
std::optional<op::Append> as_append(const Program& program, const Node& node) {
  if (const auto* append = node.as<op::Append>())
    return append->spare ? std::nullopt : std::optional(*append);
  const auto* concat = node.as<op::Concat>();
  if (!concat || node.operands.size() != 2 ||
      !as_symbol(program.type(node.operands[0]).shape[concat->axis]))
    return std::nullopt;
  return op::Append{concat->axis, program.type(node.results[0]).shape[concat->axis]};
}

}  // namespace

Program append_in_place(const Program& program) {
  const std::vector<int> uses = program.use_counts();
  std::map<ValueId, ValueId> whole_buffers;
  Program result = rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    std::optional<op::Append> append = as_append(program, node);
    if (!append || program.producer(node.operands[0]) || uses[node.operands[0]] > 1 ||
        std::ranges::count(program.outputs, node.results[0], &Program::Named::value) != 1)
      return {};
    std::vector<Value> operands = rewriter.operands_of(node);
    if (node.as<op::Concat>()) {
      const Shape& shape = program.type(node.results[0]).shape;
      const Shape lines(shape.begin(), shape.begin() + append->axis);
      operands.push_back(rewriter.builder().full(lines, kMaxDim, DType::kI64));
    }
    append->spare.emplace("spare");
    const Value whole = rewriter.builder().emit(*append, operands);
    const Value filled = ops::slice(whole, append->axis, 0, append->length);
    whole_buffers.emplace(filled.id(), whole.id());
    return filled;
  });
  for (Program::Named& output : result.outputs) {
    if (whole_buffers.contains(output.value)) output.value = whole_buffers.at(output.value);
  }
  return result;
}

}  // namespace cinter::passes
