#include "graph/program.h"

#include <algorithm>

#include "base/error.h"
#include "base/mapping.h"

namespace cinter {

std::vector<Port> Program::ports(const std::vector<Named>& named) const {
  std::vector<Port> result;
  result.reserve(named.size());
  for (const auto& [name, value] : named) result.push_back({name, type(value)});
  return result;
}

std::vector<int> Program::use_counts() const {
  std::vector<int> counts(values.size());
  for (const Node& node : nodes) {
    for (const ValueId operand : node.operands) ++counts[operand];
  }
  for (const Named& output : outputs) ++counts[output.value];
  return counts;
}

std::vector<std::string> Program::value_names() const {
  std::vector<std::string> result(values.size());
  std::map<std::string, ValueId> owners;
  for (const auto* list : {&inputs, &outputs, &names}) {
    for (const auto& [name, value] : *list) owners.emplace(name, value);
  }
  // A value's own name says more than that of an output.
  for (const auto* list : {&inputs, &names, &outputs}) {
    for (const auto& [name, value] : *list) {
      const bool exists = value >= 0 && value < std::ssize(values);
      if (exists && result[value].empty() && owners.at(name) == value) result[value] = name;
    }
  }
  for (ValueId value = 0; value < std::ssize(values); ++value) {
    if (!result[value].empty()) continue;
    result[value] = std::to_string(value);
    while (!owners.emplace(result[value], value).second) result[value].insert(0, "0");
  }
  return result;
}

ValueId Program::find(std::string_view name) const { return NameTable(*this).at(name); }

NameTable::NameTable(const Program& program) {
  for (const auto* list : {&program.inputs, &program.outputs, &program.names}) {
    for (const auto& [name, value] : *list) values_.emplace(name, value);
  }
  ValueId value = 0;
  for (std::string& name : program.value_names()) values_.emplace(std::move(name), value++);
}

ValueId NameTable::at(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) fail("the program has no value '{}'", name);
  return found->second;
}

namespace {

bool asserts(const Node& node) {
  const auto inside = [](const Region& region) {
    return std::ranges::any_of(region->nodes, asserts);
  };
  if (const auto* choice = node.as<op::If>())
    return inside(choice->then_region) || inside(choice->else_region);
  if (const auto* loop = node.as<op::While>()) return inside(loop->body);
  return node.as<op::AssertTrue>() != nullptr;
}

}  // namespace

void add_unused_inputs(Program& program, std::span<const Type> types) {
  for (const Type& type : types) {
    program.inputs.push_back({"", static_cast<ValueId>(program.values.size())});
    program.values.push_back({type});
  }
}

std::vector<std::string> sources_of(const Program& program) {
  // Equal constants and broadcasts are merged, so these may come from anywhere in the model.
  const auto is_common = [](const Node& node) {
    return node.as<op::Constant>() || node.as<op::Broadcast>();
  };
  const bool has_own = !std::ranges::all_of(program.nodes, is_common);
  std::vector<std::string> sources;
  for (const Node& node : program.nodes) {
    if (node.source.empty() || (has_own && is_common(node))) continue;
    if (std::ranges::count(sources, node.source) == 0) sources.push_back(node.source);
  }
  return sources;
}

bool applies(const Node* node, ScalarOp op) {
  const auto* elementwise = node ? node->as<op::Elementwise>() : nullptr;
  return elementwise && elementwise->op == op;
}

bool has_effect(const Node& node) { return !bound_by(node.op).empty() || asserts(node); }

void expect_weights_unchanged(const Program& program) {
  for (const Node& node : program.nodes) {
    if (const auto* constant = node.as<op::Constant>()) expect_unchanged(constant->value);
    if (!node.as<op::If>() && !node.as<op::While>()) continue;
    for (Op op = node.op; const Region* region : regions_of(op)) expect_weights_unchanged(**region);
  }
}

std::vector<bool> find_live_nodes(const Program& program) {
  std::vector<bool> needed(program.values.size());
  for (const Program::Named& output : program.outputs) needed[output.value] = true;
  std::vector<bool> live(program.nodes.size());
  for (std::size_t position = live.size(); position-- > 0;) {
    const Node& node = program.nodes[position];
    live[position] =
        has_effect(node) || std::ranges::any_of(node.results, [&](ValueId x) { return needed[x]; });
    for (const ValueId operand : node.operands) needed[operand] = needed[operand] || live[position];
  }
  return live;
}

}  // namespace cinter
