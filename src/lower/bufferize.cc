#include "lower/bufferize.h"

#include <algorithm>

#include "fusion/border.h"
#include "fusion/group.h"
#include "lower/kernel.h"

namespace cinter::lower {
namespace {

/// The scatter that a group is, if that takes the group's operands as they come.
const op::Scatter* scatter_of(const Node& node) {
  const auto* fusion = node.as<op::Fusion>();
  if (!fusion || !is_sequential(*fusion->body)) return nullptr;
  const Node& only = fusion->body->nodes.front();
  const bool is_in_order =
      std::ranges::equal(only.operands, fusion->body->inputs, {}, {}, &Program::Named::value);
  return is_in_order ? only.as<op::Scatter>() : nullptr;
}

bool is_an_alias(const Node& node) { return node.as<op::Reshape>() || node.as<op::Materialize>(); }

/// The value whose buffer `value` lies in.
ValueId owner_of(const Program& program, ValueId value) {
  const Node* node = program.producer(value);
  return node && is_an_alias(*node) ? owner_of(program, node->operands[0]) : value;
}

}  // namespace

std::vector<Part> parts_of(const Program& program, const Node& whole) {
  std::vector<Part> parts;
  const auto extent = [&](int axis) { return program.type(whole.results[0]).shape[axis]; };
  if (const auto* concat = whole.as<op::ConcatInPlace>()) {
    Dim start;
    for (const ValueId operand : whole.operands) {
      parts.push_back({&whole, parts.size(), {{concat->axis, start, extent(concat->axis)}}});
      start += program.type(operand).shape[concat->axis];
    }
  }
  const auto* group = whole.as<op::Fusion>();
  if (const auto border = group ? fusion::as_border(*group->body) : std::nullopt) {
    const op::Pad& pad = *border->pad;
    std::vector<fusion::View::Cut> cuts;
    for (int axis = 0; axis < std::ssize(pad.low); ++axis) {
      if (pad.low[axis] != 0 || pad.high[axis] != 0)
        cuts.push_back({axis, pad.low[axis], extent(axis)});
    }
    if (!cuts.empty()) parts.push_back({&whole, 0, cuts});
  }
  return parts;
}

bool takes_views(const Node& node) {
  const auto* fusion = node.as<op::Fusion>();
  return fusion && !is_sequential(*fusion->body);
}

std::map<ValueId, Part> place_parts(const Program& program) {
  std::map<ValueId, Part> placed;
  // The whole's buffer is allocated with its first part, so its size must be known by then.
  int last_binding = -1;
  for (int position = 0; position < std::ssize(program.nodes); ++position) {
    const Node& node = program.nodes[position];
    if (!bound_by(node.op).empty()) last_binding = position;
    for (const Part& part : parts_of(program, node)) {
      const ValueId value = node.operands[part.operand];
      if (program.values[value].node <= last_binding) continue;
      const Node& maker = *program.producer(value);
      // A border is filled in whole rows of its buffer, so it is never a part itself.
      const bool is_kernel = takes_views(maker) && parts_of(program, maker).empty();
      if (is_kernel || maker.as<op::ConcatInPlace>()) placed.emplace(value, part);
    }
  }
  return placed;
}

std::set<const Node*> find_overwrites(const Program& program, std::size_t carried,
                                      const std::map<ValueId, Part>& parts) {
  std::vector<bool> is_spare(program.values.size());
  for (std::size_t i = 0; i < carried; ++i) is_spare[program.inputs[i].value] = true;
  std::vector<const Node*> last_reader(program.values.size());
  for (const Node& node : program.nodes) {
    if (is_an_alias(node)) continue;
    for (const ValueId operand : node.operands) {
      last_reader[owner_of(program, operand)] = &node;
      // Any other op may pass its operand's buffer on.
      if (!fusion::is_group(node)) is_spare[owner_of(program, operand)] = false;
    }
    for (const ValueId result : node.results) is_spare[result] = node.as<op::Fusion>() != nullptr;
  }
  for (const Program::Named& output : program.outputs)
    is_spare[owner_of(program, output.value)] = false;
  for (const auto& [value, part] : parts)
    is_spare[value] = is_spare[part.whole->results[0]] = false;

  std::set<const Node*> overwrites;
  for (const Node& node : program.nodes) {
    if (!scatter_of(node)) continue;
    const ValueId data = owner_of(program, node.operands[0]);
    const auto is_data = [&](ValueId x) { return owner_of(program, x) == data; };
    if (is_spare[data] && last_reader[data] == &node &&
        std::ranges::count_if(node.operands, is_data) == 1)
      overwrites.insert(&node);
  }
  return overwrites;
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
    const op::Scatter* scatter = scatter_of(node);
    if ((!append && (!scatter || scatter->combiner)) || uses[node.operands[0]] > 1) continue;
    const int input = position(program.inputs, node.operands[0]);
    if (input < given &&
        std::ranges::count(program.outputs, node.results[0], &Program::Named::value) == 1)
      caches[&node] = {input, position(program.outputs, node.results[0]),
                       append ? append->axis : scatter->axis, !append};
  }
  return caches;
}

}  // namespace cinter::lower
