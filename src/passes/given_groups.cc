// Applies the fusion groups that the caller names in `Options::groups`. Each list is resolved to
// nodes and checked, takes copies of the views and scalar constants that it reads, and becomes one
// `op::Fusion`. Nodes are emitted on demand, operands first, which also finds cycles.
//
//     groups = {{"a", "b"}}:  a = exp(x); b = neg(a); c = tanh(b)  =>  b = fusion(x); c = tanh(b)

#include "passes/given_groups.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/error.h"
#include "cost/fusion.h"
#include "fusion/group_body.h"
#include "graph/rewriter.h"
#include "graph/views.h"

namespace cinter::passes {
namespace {

/// Nodes are identified by their positions in the program.
class GroupBuilder {
 public:
  explicit GroupBuilder(const Program& program)
      : program_(program),
        names_(program),
        live_(find_live_nodes(program)),
        group_of_(program.nodes.size(), -1),
        rewriter_(program) {}

  Program run(const std::vector<std::vector<std::string>>& lists) {
    for (const std::vector<std::string>& list : lists) {
      with_context(fmt::format("group {}", groups_.size()), [&] { add(list); });
    }
    for (Group& group : groups_) add_views_and_scalars(group);
    note_outside_readers();
    for (int position = 0; position < std::ssize(program_.nodes); ++position) {
      const int group = group_of_[position];
      // A group is emitted at its last op, where every symbolic size that it uses is bound.
      if (group >= 0 ? position == *groups_[group].listed.rbegin() : is_wanted_outside(position))
        emit(position);
    }
    return rewriter_.finish();
  }

 private:
  enum class State : std::uint8_t { kWaiting, kStarted, kDone };
  struct Group {
    std::set<int> listed;
    std::set<int> nodes;  ///< `listed`, plus the copied views and constants.
    State state = State::kWaiting;
  };

  [[nodiscard]] const Node& node_at(int position) const { return program_.nodes[position]; }
  [[nodiscard]] int producer_of(ValueId value) const { return program_.values[value].node; }

  [[nodiscard]] std::string label(int position) const {
    const Node& node = node_at(position);
    const std::string name =
        node.results.empty() ? node.source : program_.value_names()[node.results[0]];
    return fmt::format("'{}' ({})", name, name_of(node.op));
  }

  [[nodiscard]] std::set<int> nodes_named(const std::string& name) const {
    std::set<int> found;
    for (int position = 0; position < std::ssize(program_.nodes); ++position) {
      if (!name.empty() && node_at(position).source == name) found.insert(position);
    }
    if (!found.empty()) return found;
    if (!names_.contains(name)) fail("the program has no node or value '{}'", name);
    if (producer_of(names_.at(name)) < 0) fail("'{}' is an input, and not an op", name);
    return {producer_of(names_.at(name))};
  }

  void add(const std::vector<std::string>& list) {
    if (list.empty()) fail("it is empty");
    Group group;
    for (const std::string& name : list) {
      for (const int position : nodes_named(name)) {
        if (const int other = group_of_[position]; other >= 0)
          fail("the op {} is already in group {}", label(position), other);
        // Weights stay in memory, outside any kernel, and dead ops are dropped.
        const auto* constant = node_at(position).as<op::Constant>();
        if (!live_[position] || (constant && constant->value.size() != 1)) continue;
        group_of_[position] = static_cast<int>(groups_.size());
        group.listed.insert(position);
      }
    }
    if (!group.listed.empty()) expect_one_kernel(group.listed);
    groups_.push_back(std::move(group));
  }

  void expect_one_kernel(const std::set<int>& nodes) const {
    for (int position = *nodes.begin(); position <= *nodes.rbegin(); ++position) {
      const Node& node = node_at(position);
      if (const std::vector<Symbol> bound = bound_by(node.op); !bound.empty())
        fail("it can't be one kernel: the size '{}' is found amid its ops", bound[0].name());
      if (!nodes.contains(position) || kind_of(node.op) != OpKind::kOpaque) continue;
      if (nodes.size() > 1) fail("it can't be one kernel: {} runs alone", label(position));
      if (!node.as<op::Scan>() && !node.as<op::Scatter>() && !node.as<op::Fusion>())
        fail("it can't be one kernel: {} is no kernel", label(position));
    }
  }

  void add_views_and_scalars(Group& group) const {
    group.nodes = group.listed;
    for (std::vector<int> pending(group.listed.begin(), group.listed.end()); !pending.empty();) {
      const Node& reader = node_at(pending.back());
      pending.pop_back();
      for (const ValueId operand : reader.operands) {
        const int position = producer_of(operand);
        if (position < 0 || group_of_[position] >= 0 || kind_of(reader.op) == OpKind::kOpaque)
          continue;
        const auto* constant = node_at(position).as<op::Constant>();
        const bool is_free = constant ? constant->value.size() == 1 : is_view(node_at(position));
        if (is_free && group.nodes.insert(position).second) pending.push_back(position);
      }
    }
  }

  /// Marks the values that must be materialised: program outputs, the inputs of groups, and the
  /// operands of live ops that are in no group.
  void note_outside_readers() {
    for (const Program::Named& output : program_.outputs) wanted_.insert(output.value);
    for (const Group& group : groups_) {
      for (const ValueId value : fusion::extract_body(program_, group.nodes, {}).inputs)
        wanted_.insert(value);
    }
    for (int position = static_cast<int>(program_.nodes.size()); position-- > 0;) {
      if (group_of_[position] >= 0 || !is_wanted_outside(position)) continue;
      wanted_.insert(node_at(position).operands.begin(), node_at(position).operands.end());
    }
  }

  [[nodiscard]] bool is_wanted_outside(int position) const {
    const Node& node = node_at(position);
    return has_effect(node) ||
           std::ranges::any_of(node.results, [&](ValueId x) { return wanted_.contains(x); });
  }

  /// Emits an op or its group, after whatever that reads.
  void emit(int position) {
    const Node& node = node_at(position);
    const int number = group_of_[position];
    if (number < 0 || node.as<op::Fusion>()) {
      if (!node.results.empty() && rewriter_[node.results[0]]) return;
      for (const ValueId operand : node.operands) fetch(operand);
      return rewriter_.keep(node);
    }
    Group& group = groups_[number];
    if (group.state == State::kDone) return;
    if (group.state == State::kStarted) {
      fail("group {} makes a cycle: it needs an op outside it that needs its own {}", number,
           label(position));
    }
    group.state = State::kStarted;
    std::vector<ValueId> outputs;
    for (const int listed : group.listed) {
      std::ranges::copy_if(node_at(listed).results, std::back_inserter(outputs),
                           [&](ValueId result) { return wanted_.contains(result); });
    }
    fusion::GroupBody body = fusion::extract_body(program_, group.nodes, outputs);
    if (const auto reason = cost::why_too_large(body.program))
      fail("group {}: it can't be one kernel: {}", number, *reason);
    for (const ValueId input : body.inputs) fetch(input);
    fusion::emit_fusion(std::move(body), node_at(*group.listed.begin()).source, rewriter_);
    group.state = State::kDone;
  }

  void fetch(ValueId value) {
    if (!rewriter_[value]) emit(producer_of(value));
  }

  const Program& program_;
  NameTable names_;
  std::vector<bool> live_;
  std::vector<int> group_of_;
  std::vector<Group> groups_;
  std::set<ValueId> wanted_;
  Rewriter rewriter_;
};

}  // namespace

Program form_groups(const Program& program, const std::vector<std::vector<std::string>>& groups) {
  return groups.empty() ? program : GroupBuilder(program).run(groups);
}

}  // namespace cinter::passes
