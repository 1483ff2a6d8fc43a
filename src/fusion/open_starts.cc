#include "fusion/open_starts.h"

namespace cinter::fusion {
namespace {

bool is_an_input(const Program& group, ValueId value) {
  const Node* node = group.producer(value);
  return !node || (node->as<op::Reshape>() && is_an_input(group, node->operands[0]));
}

}  // namespace

std::optional<OpenStarts> with_open_starts(const Program& group) {
  std::optional<OpenStarts> open;
  for (std::size_t i = 0; i < group.nodes.size(); ++i) {
    const Node& node = group.nodes[i];
    const auto* slice = node.as<op::Slice>();
    if (!slice || !is_an_input(group, node.operands[0])) continue;
    for (std::size_t axis = 0; axis < slice->shape.size(); ++axis) {
      const Dim slack = group.type(node.operands[0]).shape[axis] - slice->shape[axis];
      if (slice->steps[axis] != 1 || !slice->starts[axis].is_constant() ||
          !slice->shape[axis].is_constant() || slice->shape[axis] == 0 || !slack.is_constant() ||
          slack == 0)
        continue;
      if (!open) open = {group, {}};
      const Symbol start("start", {0, slack.value()});
      open->starts.emplace(start, slice->starts[axis]);
      std::get<op::Slice>(open->group.nodes[i].op).starts[axis] = start;
    }
  }
  return open;
}

}  // namespace cinter::fusion
