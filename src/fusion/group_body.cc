#include "fusion/group_body.h"

#include <map>
#include <utility>

namespace cinter::fusion {
namespace {

/// A depth-first post-order, starting from the ops that nothing else in the group reads.
std::vector<int> post_order(const Program& program, std::set<int> left) {
  std::set<int> last = left;
  for (const int position : left) {
    for (const ValueId operand : program.nodes[position].operands)
      last.erase(program.values[operand].node);
  }
  std::vector<int> order;
  const auto place = [&](const auto& self, int position) -> void {
    if (left.erase(position) == 0) return;
    for (const ValueId operand : program.nodes[position].operands)
      self(self, program.values[operand].node);
    order.push_back(position);
  };
  for (const int position : last) place(place, position);
  return order;
}

}  // namespace

GroupBody extract_body(const Program& program, const std::set<int>& nodes,
                       std::vector<ValueId> outputs) {
  GroupBody body{{}, {}, std::move(outputs)};
  Program& inner = body.program;
  std::map<ValueId, ValueId> renamed;
  const auto define = [&](ValueId outer, int node) {
    inner.values.push_back({program.type(outer), node});
    return renamed[outer] = static_cast<ValueId>(inner.values.size()) - 1;
  };
  for (const int position : post_order(program, nodes)) {
    Node node = program.nodes[position];
    for (ValueId& operand : node.operands) {
      if (!renamed.contains(operand)) {
        inner.inputs.push_back({"", define(operand, -1)});
        body.inputs.push_back(operand);
      }
      operand = renamed.at(operand);
    }
    for (ValueId& result : node.results)
      result = define(result, static_cast<int>(inner.nodes.size()));
    inner.nodes.push_back(std::move(node));
  }
  for (const ValueId output : body.outputs) inner.outputs.push_back({"", renamed.at(output)});
  return body;
}

void emit_fusion(GroupBody body, const std::string& source, Rewriter& rewriter) {
  std::vector<Value> operands;
  for (const ValueId input : body.inputs) operands.push_back(rewriter[input]);
  rewriter.builder().set_source(source);
  const op::Fusion fusion{std::make_shared<const Program>(std::move(body.program))};
  const std::vector<Value> results = rewriter.builder().emit_all(fusion, operands);
  for (std::size_t i = 0; i < results.size(); ++i) rewriter[body.outputs[i]] = results[i];
}

}  // namespace cinter::fusion
