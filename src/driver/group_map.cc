#include "driver/group_map.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/overloaded.h"

namespace cinter {
namespace {

/// Where the elements of a value may come from.
struct Origins {
  std::set<int> inputs;
  /// Each with a description of the fusion barrier on the way, or empty if there is none.
  std::map<int, std::string> groups;

  void add(const Origins& other, const std::string& barrier = "") {
    inputs.insert(other.inputs.begin(), other.inputs.end());
    for (const auto& [group, earlier] : other.groups)
      groups.emplace(group, barrier.empty() ? earlier : barrier);
  }
};

Region body_of(const GroupInfo& group) {
  const auto* fusion = group.node->as<op::Fusion>();
  return fusion ? fusion->body : nullptr;
}

class Mapper {
 public:
  explicit Mapper(const Compilation& compilation) : compilation_(compilation) {}

  std::vector<GroupInfo> run() && {
    const auto& [prepare, main] = compilation_.groups;
    const plan::Plan& plan = compilation_.lowered.plan;
    list(main, /*prepares=*/false);
    list(prepare, /*prepares=*/true);
    note_kernels(plan.main.body);
    note_kernels(plan.prepare.body);

    std::vector<Origins> arguments;
    for (int input = 0; input < std::ssize(plan.main.inputs); ++input)
      arguments.push_back({{input}, {}});
    for (const Origins& weight : trace(prepare, {}))
      arguments.emplace_back().add(weight, "weights are prepared once, before any run");
    const std::vector<Origins> outputs = trace(main, arguments);
    for (int output = 0; output < std::ssize(outputs); ++output) {
      for (const auto& [group, barrier] : outputs[output].groups)
        groups_[group].outputs.insert(output);
    }
    note_siblings();
    return std::move(groups_);
  }

 private:
  void list(const Program& program, bool prepares) {
    for (const Node& node : program.nodes) {
      if (const auto* choice = node.as<op::If>()) {
        list(*choice->then_region, prepares);
        list(*choice->else_region, prepares);
      }
      if (const auto* loop = node.as<op::While>()) list(*loop->body, prepares);
      if (!fusion::is_group(node)) continue;
      ids_.emplace(&node, static_cast<int>(groups_.size()));
      GroupInfo& group = groups_.emplace_back();
      group.program = &program;
      group.node = &node;
      group.prepares = prepares;
      const auto* call = node.as<op::CustomCall>();
      group.name = call ? call->name : name_of(node.op);
      if (const Region body = body_of(group)) {
        group.sources = sources_of(*body);
      } else if (!node.source.empty()) {
        group.sources = {node.source};
      }
    }
  }

  void note_kernels(const plan::Block& block) {
    for (const plan::Instruction& instruction : block) {
      match(
          instruction.form,
          [&](const plan::Launch& launch) {
            if (launch.group < 0) return;
            GroupInfo& group = groups_.at(launch.group);
            group.kernels.push_back(launch.kernel);
            if (body_of(group)) group.name = compilation_.lowered.plan.kernels[launch.kernel];
          },
          [&](const plan::If& choice) {
            note_kernels(choice.then);
            note_kernels(choice.otherwise);
          },
          [&](const plan::While& loop) { note_kernels(loop.body); }, [](const auto&) {});
    }
  }

  /// Links each group of `program` to what it reads, and gives the origins of the outputs.
  std::vector<Origins> trace(const Program& program, std::span<const Origins> arguments) {
    std::vector<Origins> values(program.values.size());
    for (std::size_t i = 0; i < arguments.size(); ++i)
      values[program.inputs[i].value] = arguments[i];
    for (const Node& node : program.nodes) {
      std::vector<Origins> operands;
      for (const ValueId operand : node.operands) operands.push_back(values[operand]);
      const std::vector<Origins> results = trace(node, operands);
      for (std::size_t i = 0; i < node.results.size(); ++i) values[node.results[i]] = results[i];
    }
    std::vector<Origins> outputs;
    for (const Program::Named& output : program.outputs) outputs.push_back(values[output.value]);
    return outputs;
  }

  std::vector<Origins> trace(const Node& node, std::vector<Origins> operands) {
    std::vector<Origins> results(node.results.size());
    if (fusion::is_group(node)) {
      const int id = ids_.at(&node);
      for (const Origins& operand : operands) link(operand, groups_[id]);
      for (Origins& result : results) result.groups[id] = "";
      return results;
    }
    if (operands.empty() || results.empty() || node.as<op::Reshape>()) {
      operands.resize(results.size());
      return operands;
    }
    const std::string barrier = match(
        node.op,
        [](const op::Materialize&) -> std::string {
          return "the value between them must lie in memory as it is";
        },
        [](const op::ConcatInPlace&) -> std::string {
          return "the earlier one writes straight into a concat";
        },
        [&](const auto&) { return passes::why_alone(node); });
    for (Origins& operand : operands) operand.add(std::exchange(operand, {}), barrier);
    // That is the value itself, or the condition of a branch or a loop.
    for (Origins& result : results) result = operands[0];
    const auto arguments = std::span(operands).subspan(1);
    const auto join = [&](std::span<const Origins> values) {
      for (std::size_t i = 0; i < std::min(results.size(), values.size()); ++i)
        results[i].add(values[i], barrier);
    };
    if (const auto* choice = node.as<op::If>()) {
      join(trace(*choice->then_region, arguments));
      join(trace(*choice->else_region, arguments));
    } else if (const auto* loop = node.as<op::While>()) {
      const std::vector<Origins> next = trace(*loop->body, arguments);
      join(arguments);
      join(std::span(next).subspan(1));
    } else if (node.as<op::Append>() || node.as<op::ConcatInPlace>()) {
      for (const Origins& argument : arguments) results[0].add(argument, barrier);
    }
    return results;
  }

  void link(const Origins& operand, GroupInfo& reader) const {
    reader.inputs.insert(operand.inputs.begin(), operand.inputs.end());
    for (const auto& [producer, barrier] : operand.groups)
      reader.producers.emplace(producer,
                               barrier.empty() ? why_apart(groups_[producer], reader) : barrier);
  }

  [[nodiscard]] std::string why_apart(const GroupInfo& producer, const GroupInfo& reader) const {
    for (const GroupInfo* group : {&producer, &reader}) {
      if (!body_of(*group)) return passes::why_alone(*group->node);
    }
    const auto refusal = compilation_.refusals.find({body_of(producer), body_of(reader)});
    return refusal == compilation_.refusals.end() ? "they were not tried together"
                                                  : refusal->second;
  }

  void note_siblings() {
    std::map<Region, int> by_body;
    for (int id = 0; id < std::ssize(groups_); ++id) by_body.emplace(body_of(groups_[id]), id);
    for (const auto& [bodies, reason] : compilation_.refusals) {
      if (!by_body.contains(bodies.first) || !by_body.contains(bodies.second)) continue;
      const auto [earlier, later] =
          std::minmax(by_body.at(bodies.first), by_body.at(bodies.second));
      if (!groups_[later].producers.contains(earlier)) groups_[later].siblings[earlier] = reason;
    }
  }

  const Compilation& compilation_;
  std::vector<GroupInfo> groups_;
  std::map<const Node*, int> ids_;
};

}  // namespace

std::vector<GroupInfo> map_groups(const Compilation& compilation) {
  return Mapper(compilation).run();
}

}  // namespace cinter
