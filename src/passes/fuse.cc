#include "passes/fuse.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include "base/dim_bounds.h"
#include "base/watch.h"
#include "cost/fusion.h"
#include "cost/winograd.h"
#include "fusion/group_body.h"
#include "fusion/materialization.h"
#include "fusion/open_starts.h"
#include "graph/rewriter.h"
#include "graph/text.h"
#include "graph/views.h"
#include "passes/groups.h"

namespace cinter::passes {
namespace {

/// Nodes are known by their positions in the program.
struct Group {
  std::set<int> roots;  ///< The nodes whose results are materialised.
  std::set<int> nodes;  ///< Those, and the inlined ones that they are computed from.
  bool is_open = true;  ///< Others may join.
  std::optional<cost::Forecast> forecast = {};  ///< Once a merge has been weighed.
  Region body = {};                             ///< Once it is emitted as a fusion.

  void absorb(const Group& other) {
    roots.insert(other.roots.begin(), other.roots.end());
    nodes.insert(other.nodes.begin(), other.nodes.end());
    forecast.reset();
  }
};

struct Refusal {
  int from;
  int into;
  std::string reason;
};

class Fuser {
 public:
  /// Without a target, no two groups are merged.
  Fuser(const Program& program, const Target* target)
      : program_(program),
        target_(target),
        materialized_(fusion::choose_materialized(
            program, target ? fusion::Level::kProgram : fusion::Level::kOp,
            target && !target->gpu)),
        readers_(program.values.size()),
        group_of_(program.values.size(), -1) {}

  Program run(Refusals* refusals) {
    for (int position = 0; position < std::ssize(program_.nodes); ++position) seed(position);
    for (const Program::Named& output : program_.outputs)
      readers_[in_memory(output.value)].push_back(-1);
    for (int group = 0; group < std::ssize(groups_); ++group) grow(group);
    first_open_ = 0;
    for (const auto& [source, reader] : deferred_) try_to_merge(source, graph_.find(reader));
    for (const int matmul : matmuls_) {
      if (target_) try_to_merge_transforms(node_at(matmul));
    }

    Rewriter rewriter(program_);
    for (const int group : graph_.order()) emit(groups_[group], rewriter);
    for (const Program::Named& output : program_.outputs) fetch(output.value, rewriter);
    if (refusals) report(*refusals);
    return rewriter.finish();
  }

 private:
  [[nodiscard]] const Node& node_at(int position) const { return program_.nodes[position]; }

  /// Whether a kernel that reads `value` computes it itself.
  [[nodiscard]] bool is_inlined(ValueId value) const {
    const Node* node = program_.producer(value);
    const auto* constant = node ? node->as<op::Constant>() : nullptr;
    return constant ? constant->value.size() == 1 : !materialized_[value];
  }

  /// The materialised value that an output or an opaque op's operand is, or is a reshape of.
  [[nodiscard]] ValueId in_memory(ValueId value) const {
    while (!materialized_[value]) value = program_.producer(value)->operands[0];
    return value;
  }

  /// The materialised values that `group` reads.
  [[nodiscard]] std::set<ValueId> reads_of(const Group& group) const {
    std::set<ValueId> reads;
    for (const int position : group.nodes) {
      for (const ValueId operand : node_at(position).operands) {
        if (!group.nodes.contains(program_.values[operand].node)) reads.insert(in_memory(operand));
      }
    }
    return reads;
  }

  void seed(int position) {
    checkpoint();
    const Node& node = node_at(position);
    const bool is_opaque = kind_of(node.op) == OpKind::kOpaque;
    if (node.as<op::Constant>() || (!is_opaque && !materialized_[node.results[0]])) return;
    if (kind_of(node.op) == OpKind::kContraction) matmuls_.insert(position);
    Group group{{position}, {position}, !is_opaque};
    for (std::vector<int> pending = {position}; !is_opaque && !pending.empty();) {
      const Node& reader = node_at(pending.back());
      pending.pop_back();
      for (const ValueId operand : reader.operands) {
        const int producer = program_.values[operand].node;
        if (is_inlined(operand) && group.nodes.insert(producer).second) pending.push_back(producer);
      }
    }
    for (const ValueId value : reads_of(group)) readers_[value].push_back(position);
    groups_.push_back(std::move(group));
  }

  void grow(int group) {
    const Node& root = node_at(*groups_[group].roots.begin());
    const std::set<ValueId> reads = reads_of(groups_[group]);
    std::set<int> sources;
    std::set<int> siblings;
    for (const ValueId value : reads) {
      if (group_of_[value] >= 0) sources.insert(graph_.find(group_of_[value]));
      if (has_matmul(groups_[group]) || !is_large_for(root, value)) continue;
      if (last_reader_.contains(value)) siblings.insert(last_reader_[value]);
      last_reader_[value] = group;
    }
    graph_.add(sources);
    for (const ValueId result : root.results) group_of_[result] = group;
    // Later ops may mention the new size without reading any value, so nothing moves across it.
    if (!bound_by(root.op).empty()) first_open_ = group;

    for (const int source : sources | std::views::reverse) {
      if (source >= first_open_ && is_broadcast(source, reads, root)) {
        deferred_.emplace_back(source, group);
      } else {
        try_to_merge(source, group);
      }
    }
    for (const int sibling : siblings | std::views::reverse) {
      if (!has_matmul(groups_[graph_.find(sibling)]) && !has_matmul(groups_[group]))
        try_to_merge(sibling, group);
    }
  }

  [[nodiscard]] bool has_matmul(const Group& group) const {
    return std::ranges::any_of(
        group.roots, [&](int root) { return kind_of(node_at(root).op) == OpKind::kContraction; });
  }

  /// Whether `source` reduces nothing, and gives `root` only values that are much smaller than its
  /// own, as a mask is beside the scores. Joining it saves little, and leaves the reader fewer axes
  /// to tile, so it is weighed last, against all that the reader has become.
  [[nodiscard]] bool is_broadcast(int source, const std::set<ValueId>& reads,
                                  const Node& root) const {
    const auto reduces = [&](int position) {
      const OpKind kind = kind_of(node_at(position).op);
      return kind == OpKind::kReduction || kind == OpKind::kContraction;
    };
    const auto is_large = [&](ValueId x) {
      return group_of_[x] >= 0 && graph_.find(group_of_[x]) == source && is_large_for(root, x);
    };
    return std::ranges::none_of(groups_[source].roots, reduces) &&
           std::ranges::none_of(reads, is_large);
  }

  /// Whether reading `value` is a good part of what `root` does.
  [[nodiscard]] bool is_large_for(const Node& root, ValueId value) const {
    return kind_of(root.op) != OpKind::kOpaque &&
           2 * estimate(program_.type(value).size()) >=
               estimate(program_.type(root.results[0]).size());
  }

  void try_to_merge(int from, int into) {
    checkpoint();
    from = graph_.find(from);
    if (from == into) return;
    const auto refuse = [&](std::string reason) {
      refused_.push_back({from, into, std::move(reason)});
    };
    if (target_ == nullptr) return refuse("fusion is off");
    for (const int group : {from, into}) {
      if (!groups_[group].is_open) return refuse(why_alone(node_at(*groups_[group].roots.begin())));
    }
    if (from < first_open_) return refuse("a size that depends on data is found between them");
    if (graph_.are_apart(from, into))
      return refuse("it would make a cycle: a path through a third group joins them");
    Group both = groups_[from];
    both.absorb(groups_[into]);
    const std::vector<ValueId> outputs = likely_outputs(both);
    const Program body = fusion::extract_body(program_, both.nodes, outputs).program;
    if (auto reason = cost::why_too_large(body)) return refuse(*std::move(reason));
    if (fusion::as_winograd(body)) return refuse("each task would read all of a matmul's weights");
    const cost::Forecast& hoped = forecast_of(body);
    const bool is_unfinished = outputs != outputs_of(both);
    if (is_unfinished && hoped.runs_in_bands && !forecast_of(both).runs_in_bands)
      return refuse("an image between its layers is read elsewhere");
    if (auto reason = cost::why_not_fuse(forecast_of(groups_[from]), forecast_of(groups_[into]),
                                         hoped, is_unfinished))
      return refuse(*std::move(reason));
    if (!is_unfinished) both.forecast = hoped;
    // Later steps are weighed against the group as it really is, and would take its loss as given.
    if (cost::idles_more(forecast_of(both), hoped))
      return refuse("there would be too few tiles to share among threads");
    groups_[into] = std::move(both);
    groups_[from] = {};
    graph_.merge(from, into);
  }

  /// Winograd's products gain only when both transforms join them, so all are weighed at once.
  void try_to_merge_transforms(const Node& matmul) {
    const ValueId patches = behind_views(program_, matmul.operands[0]);
    if (!applies(program_.producer(patches), ScalarOp::kFmaFtz) || group_of_[patches] < 0) return;
    std::vector<int> chain = {graph_.find(group_of_[patches])};
    Group all = {groups_[chain.back()].roots, groups_[chain.back()].nodes};
    const auto mends = [&](int root) { return node_at(root).as<op::MaskedConvolution>(); };
    while (std::ranges::none_of(all.roots, mends)) {
      const std::optional<int> next = sole_reader(groups_[chain.back()]);
      if (!next || !groups_[*next].is_open) return;
      all.absorb(groups_[*next]);
      chain.push_back(*next);
    }
    const Program body = fusion::extract_body(program_, all.nodes, outputs_of(all)).program;
    if (!cost::plan_winograd(body, fusion::build_compute_dag(body, *target_), *target_)) return;
    // Each is read by the next alone, so no merge makes a cycle.
    for (const int group : chain | std::views::reverse | std::views::drop(1)) {
      groups_[group] = {};
      graph_.merge(group, chain.back());
    }
    groups_[chain.back()] = std::move(all);
  }

  /// The group that reads the results of `group`, if there is just one.
  [[nodiscard]] std::optional<int> sole_reader(const Group& group) const {
    std::set<int> found;
    for (const ValueId value : outputs_of(group)) {
      for (const int reader : readers_[value]) {
        if (reader < 0 || node_at(reader).results.empty()) return std::nullopt;
        if (!group.roots.contains(reader))
          found.insert(graph_.find(group_of_[node_at(reader).results[0]]));
      }
    }
    return found.size() == 1 ? std::optional(*found.begin()) : std::nullopt;
  }

  /// A model repeats its layers, and each is weighed once.
  const cost::Forecast& forecast_of(const Program& body) {
    const std::optional<fusion::OpenStarts> open = fusion::with_open_starts(body);
    const auto [entry, is_new] =
        forecasts_.try_emplace(to_string(open ? open->group : body, {.anonymous = true}));
    if (is_new) entry->second = cost::forecast(body, *target_);
    return entry->second;
  }

  const cost::Forecast& forecast_of(Group& group) {
    if (!group.forecast)
      group.forecast =
          forecast_of(fusion::extract_body(program_, group.nodes, outputs_of(group)).program);
    return *group.forecast;
  }

  void report(Refusals& refusals) const {
    for (const auto& [from, into, reason] : refused_) {
      const Region& earlier = groups_[graph_.find(from)].body;
      const Region& later = groups_[graph_.find(into)].body;
      if (earlier && later && earlier != later) refusals[{earlier, later}] = reason;
    }
  }

  [[nodiscard]] std::vector<ValueId> outputs_of(const Group& group) const {
    std::vector<ValueId> outputs;
    for (const int root : group.roots) {
      const auto is_outside = [&](int reader) { return !group.roots.contains(reader); };
      for (const ValueId result : node_at(root).results) {
        if (std::ranges::any_of(readers_[result], is_outside)) outputs.push_back(result);
      }
    }
    return outputs;
  }

  /// Fusion goes a step at a time, and a softmax only pays once the last reader of its scores has
  /// joined. So a value that the group reads itself is expected to end as scratch, if its other
  /// readers are still to come, and no matmul stands before the last of them.
  [[nodiscard]] std::vector<ValueId> likely_outputs(const Group& group) const {
    const int now = *group.roots.rbegin();
    const auto next_matmul = matmuls_.upper_bound(now);
    const auto is_inside = [&](int reader) { return group.roots.contains(reader); };
    const auto may_join = [&](int reader) {
      return is_inside(reader) || (reader > now && kind_of(node_at(reader).op) != OpKind::kOpaque &&
                                   (next_matmul == matmuls_.end() || reader <= *next_matmul));
    };
    std::vector<ValueId> outputs = outputs_of(group);
    std::erase_if(outputs, [&](ValueId x) {
      return std::ranges::any_of(readers_[x], is_inside) &&
             std::ranges::all_of(readers_[x], may_join);
    });
    return outputs;
  }

  /// Constants and reshapes of materialised values are in no group, and are emitted when first
  /// wanted.
  Value fetch(ValueId value, Rewriter& rewriter) const {
    if (!rewriter[value]) {
      const Node& node = *program_.producer(value);
      for (const ValueId operand : node.operands) fetch(operand, rewriter);
      rewriter.keep(node);
    }
    return rewriter[value];
  }

  void emit(Group& group, Rewriter& rewriter) const {
    const Node& root = node_at(*group.roots.begin());
    if (!group.is_open && !root.as<op::Scan>() && !root.as<op::Scatter>()) {
      for (const ValueId operand : root.operands) fetch(operand, rewriter);
      rewriter.keep(root);
    } else {
      fusion::GroupBody body = fusion::extract_body(program_, group.nodes, outputs_of(group));
      for (const ValueId input : body.inputs) fetch(input, rewriter);
      fusion::emit_fusion(std::move(body), root.source, rewriter);
    }
    if (const auto* fusion = rewriter.builder().program().nodes.back().as<op::Fusion>())
      group.body = fusion->body;
  }

  const Program& program_;
  const Target* target_;
  std::vector<bool> materialized_;
  std::vector<std::vector<int>>
      readers_;  ///< The roots that read each materialised value. -1 is the caller.
  std::vector<int> group_of_;
  std::map<ValueId, int> last_reader_;
  std::set<int> matmuls_;
  std::vector<Group> groups_;
  GroupGraph graph_;
  std::vector<std::pair<int, int>> deferred_;  ///< A source and its reader.
  std::vector<Refusal> refused_;
  std::map<std::string, cost::Forecast> forecasts_;
  int first_open_ = 0;
};

}  // namespace

Program fuse(const Program& program, const Target& target, Refusals* refusals) {
  return Fuser(program, &target).run(refusals);
}

Program group_op_by_op(const Program& program, Refusals* refusals) {
  return Fuser(program, nullptr).run(refusals);
}

std::string why_alone(const Node& node) {
  if (node.as<op::Fusion>()) return "a group that was given takes no more ops";
  return fmt::format("'{}' runs alone", name_of(node.op));
}

}  // namespace cinter::passes
