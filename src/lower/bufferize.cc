#include "lower/bufferize.h"

#include <algorithm>

#include "lower/sequential.h"

namespace cinter::lower {
namespace {

/// The scatter that a group is, if that has no combiner, and takes the group's operands as they
/// come.
const op::Scatter* plain_scatter(const Node& node) {
  const auto* fusion = node.as<op::Fusion>();
  if (!fusion || !is_sequential(*fusion->body)) return nullptr;
  const Node& only = fusion->body->nodes.front();
  const auto* scatter = only.as<op::Scatter>();
  const bool is_in_order =
      std::ranges::equal(only.operands, fusion->body->inputs, {}, {}, &Program::Named::value);
  return scatter && !scatter->combiner && is_in_order ? scatter : nullptr;
}

}  // namespace

std::vector<Part> parts_of(const Program& program, const Node& concat) {
  const int axis = concat.as<op::ConcatInPlace>()->axis;
  std::vector<Part> parts;
  Dim start;
  for (const ValueId operand : concat.operands) {
    parts.push_back(
        {&concat, parts.size(), {axis, start, program.type(concat.results[0]).shape[axis]}});
    start += program.type(operand).shape[axis];
  }
  return parts;
}

bool takes_views(const Node& node) {
  const auto* fusion = node.as<op::Fusion>();
  return fusion && !is_sequential(*fusion->body);
}

std::map<ValueId, Part> place_parts(const Program& program) {
  std::map<ValueId, Part> placed;
  // A concat's buffer is allocated with its first part, so its size must be known by then.
  int last_binding = -1;
  for (int position = 0; position < std::ssize(program.nodes); ++position) {
    const Node& node = program.nodes[position];
    if (!bound_by(node.op).empty()) last_binding = position;
    if (!node.as<op::ConcatInPlace>()) continue;
    for (const Part& part : parts_of(program, node)) {
      const ValueId value = node.operands[part.operand];
      if (program.values[value].node <= last_binding) continue;
      const Node& maker = *program.producer(value);
      if (takes_views(maker) || maker.as<op::ConcatInPlace>()) placed.emplace(value, part);
    }
  }
  return placed;
}

std::map<const Node*, plan::Cache> find_caches(const Program& program, int given) {
  const auto position = [](const std::vector<Program::Named>& ports, ValueId value) {
    return static_cast<int>(std::ranges::find(ports, value, &Program::Named::value) -
                            ports.begin());
  };
  const std::vector<int> uses = program.use_counts();
  std::map<const Node*, plan::Cache> caches;
  for (const Node& node : program.nodes) {
    const auto* append = node.as<op::Append>();
    const op::Scatter* scatter = plain_scatter(node);
    if ((!append && !scatter) || uses[node.operands[0]] > 1) continue;
    const int input = position(program.inputs, node.operands[0]);
    if (input < given &&
        std::ranges::count(program.outputs, node.results[0], &Program::Named::value) == 1)
      caches[&node] = {input, position(program.outputs, node.results[0]),
                       append ? append->axis : scatter->axis, !append};
  }
  return caches;
}

}  // namespace cinter::lower
