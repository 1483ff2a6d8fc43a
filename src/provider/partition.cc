// Chooses the subgraphs that Cinter takes. A node's *phase* is the most times that a path to it
// passes from a node that is taken to one that is left, and each phase is one subgraph:
//
//     Conv -> Relu -> Custom -> Add      Conv and Relu are phase 0, and Add is phase 1.
//               |________________^
//
// The table of ops does not tell of an attribute or a dtype that a converter refuses. So each
// subgraph is imported on trial, the node at fault is left, and the phases are found again.

#include "provider/partition.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <optional>
#include <set>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/narrow.h"
#include "graph/views.h"
#include "import/onnx/table.h"
#include "passes/cleanup.h"
#include "provider/graph_reader.h"
#include "report/cost.h"

namespace cinter::provider {
namespace {

using Nodes = std::vector<Ort::ConstNode>;
using Values = std::vector<Ort::ConstValueInfo>;

/// Earlier releases may not pass a fused node what the graphs inside it read from outside.
bool fuses_captures() {
  int major = 0;
  int minor = 0;
  std::sscanf(host_version().c_str(), "%d.%d", &major, &minor);  // NOLINT(*-unchecked-string-*)
  return std::pair(major, minor) >= std::pair(1, 32);
}

bool is_in_table(Ort::ConstNode node, int64_t opset) {
  if (!node.GetEpName().empty() || !onnx_import::find_converter(op_of(node), opset)) return false;
  return std::ranges::all_of(node.GetSubgraphs(), [&](const Ort::AttrNameSubgraph& inner) {
    return fuses_captures() && std::ranges::all_of(inner.sub_graph.GetNodes(),
                                                   [&](auto x) { return is_in_table(x, opset); });
  });
}

/// ONNX Runtime packs elements of under 8 bits, and we give each a byte.
bool can_cross(Ort::ConstValueInfo value) {
  const onnx_import::DeclaredPort port = port_of(value);
  const std::optional<DType> dtype = onnx_import::find_dtype(port.element_type);
  return port.is_tensor && dtype && (*dtype == DType::kBool || value_bits(*dtype) >= 8);
}

/// Whether fusing `nodes` into `program` should save more than a call of it costs.
bool pays(const Program& program, std::size_t nodes) {
  // In microseconds, measured on chains of elementwise ops and on lone matmuls.
  constexpr double kCall = 2;
  constexpr double kPort = 0.3;
  constexpr double kSavedOnANode = 0.3;
  constexpr double kSavedOnAFlop = 2e-5;

  int64_t ops = 0;
  for (const Node& node : program.nodes) {
    if (node.as<op::While>() || node.as<op::If>()) return true;
    ops += !node.operands.empty() && !is_view(node) ? 1 : 0;
  }
  Bindings likely;
  for (ValueId value = 0; value < std::ssize(program.values); ++value) {
    for (const Dim& size : program.type(value).shape) {
      for (const Symbol& symbol : symbols_in(size)) likely.emplace(symbol, estimate(symbol));
    }
  }
  // Views alone would be copied. A lone op has nothing to fuse, and only a long one repays a call.
  constexpr double kLongOp = 2e7;
  const double flops = report::cost_of(program, likely).flops;
  if (ops < 2) return flops >= kLongOp;
  const auto ports = static_cast<double>(program.inputs.size() + program.outputs.size());
  return kSavedOnANode * static_cast<double>(nodes) + kSavedOnAFlop * flops > kCall + kPort * ports;
}

class Partitioner {
 public:
  Partitioner(Ort::ConstGraph graph, bool takes_all)
      : nodes_(graph.GetNodes()), opset_(opset_of(graph)), takes_all_(takes_all) {
    for (const Ort::ConstNode& node : nodes_) {
      for (const Ort::ConstValueInfo& value : results_of(node)) producers_[value.GetName()] = node;
      for (const Ort::ConstValueInfo& value : operands_of(node))
        readers_[value.GetName()].push_back(node);
      if (!is_in_table(node, opset_)) left_[node] = "not supported";
    }
    for (const Ort::ConstValueInfo& value : graph.GetOutputs()) outputs_.insert(value.GetName());
  }

  [[nodiscard]] bool knows_every_op() const { return left_.empty(); }

  Partition run() {
    Partition result;
    for (bool has_settled = false; !has_settled;) {
      result.subgraphs = phases();
      has_settled = std::ranges::all_of(result.subgraphs, [&](const Nodes& x) { return admit(x); });
    }
    std::erase_if(result.subgraphs, [&](const Nodes& nodes) {
      if (takes_all_ || pays_.at({nodes.begin(), nodes.end()})) return false;
      for (const Ort::ConstNode& node : nodes) left_[node] = "too small to pay";
      return true;
    });
    for (const Ort::ConstNode& node : nodes_) {
      if (left_.contains(node) && node.GetEpName().empty())
        result.left.push_back({op_of(node), left_.at(node)});
    }
    return result;
  }

 private:
  using NodeSet = std::set<const OrtNode*>;

  [[nodiscard]] std::vector<Nodes> phases() const {
    std::map<const OrtNode*, std::size_t> phase_of;
    std::vector<Nodes> all;
    for (const Ort::ConstNode& node : nodes_) {
      std::size_t& phase = phase_of[node];
      for (const Ort::ConstValueInfo& value : operands_of(node)) {
        const auto from = producers_.find(value.GetName());
        if (from == producers_.end()) continue;
        const bool leaves = left_.contains(node) && !left_.contains(from->second);
        phase = std::max(phase, phase_of.at(from->second) + (leaves ? 1 : 0));
      }
      if (left_.contains(node)) continue;
      all.resize(std::max(all.size(), phase + 1));
      all[phase].push_back(node);
    }
    std::erase_if(all, [](const Nodes& nodes) { return nodes.empty(); });
    return all;
  }

  /// False if it has had to leave some of `nodes`.
  bool admit(const Nodes& nodes) {
    const NodeSet inside(nodes.begin(), nodes.end());
    if (pays_.contains(inside)) return true;
    const std::size_t left_before = left_.size();
    Values inputs;
    Values outputs;
    std::set<std::string> crossing;
    const auto cross = [&](Ort::ConstNode node, Ort::ConstValueInfo value, Values& ports) {
      if (!can_cross(value)) left_[node] = "it takes or gives strings, sequences or packed bits";
      if (crossing.insert(value.GetName()).second) ports.push_back(value);
    };
    const auto is_outside = [&](const OrtNode* node) { return !inside.contains(node); };
    for (const Ort::ConstNode& node : nodes) {
      for (const Ort::ConstValueInfo& value : operands_of(node)) {
        const auto from = producers_.find(value.GetName());
        if (from == producers_.end() ? !value.IsConstantInitializer() : is_outside(from->second))
          cross(node, value, inputs);
      }
      for (const Ort::ConstValueInfo& value : results_of(node)) {
        const std::string name = value.GetName();
        if (outputs_.contains(name) || std::ranges::any_of(readers_[name], is_outside))
          cross(node, value, outputs);
      }
    }
    for (const Ort::ConstNode& node : outputs.empty() ? nodes : Nodes()) left_[node] = "unused";
    if (left_.size() > left_before) return false;
    onnx_import::Model model{opset_, graph_of(nodes, inputs, outputs)};
    for (const Ort::ConstNode& node : nodes) {
      for (const Ort::ConstValueInfo& value : operands_of(node)) {
        if (value.IsConstantInitializer())
          model.graph.initializers[value.GetName()] = view_of(initializer_of(value));
      }
    }
    const std::optional<Program> program = import(nodes, model);
    if (program) pays_[inside] = pays(passes::remove_dead_code(*program), nodes.size());
    return program.has_value();
  }

  /// An input of unknown rank is compiled for by the first run, so here some rank must do.
  std::optional<Program> import(const Nodes& nodes, const onnx_import::Model& model) {
    constexpr std::size_t kLikelyRanks = 6;
    const bool has_ranks = std::ranges::all_of(
        model.graph.inputs, [](const auto& input) { return input.shape.has_value(); });
    Refusal furthest;
    for (std::size_t rank = 1; rank < (has_ranks ? 2 : kLikelyRanks); ++rank) {
      onnx_import::Model ranked = model;
      for (onnx_import::DeclaredPort& input : ranked.graph.inputs) {
        if (!input.shape) input.shape.emplace(rank);
      }
      Refusal refusal;
      const auto on_node = [&](const onnx_import::ModelNode& node) {
        ++refusal.position;
        for (const std::string& name : node.outputs) {
          if (producers_.contains(name)) refusal.node = producers_.at(name);
        }
      };
      try {
        return onnx_import::File("", std::move(ranked)).import({.on_node = on_node}).program;
      } catch (const Error& error) {
        refusal.reason = error.what();
        if (refusal.position >= furthest.position) furthest = refusal;
      }
    }
    leave(nodes, furthest);
    return std::nullopt;
  }

  struct Refusal {
    Ort::ConstNode node{nullptr};  ///< Null if the fault lies with no one node.
    std::size_t position = 0;
    std::string reason;
  };

  /// Each refusal costs an import, so an op that is often refused is left everywhere.
  void leave(const Nodes& nodes, const Refusal& refusal) {
    constexpr int kOften = 4;
    const std::string op = refusal.node ? op_of(refusal.node) : "";
    const bool is_often = ++refusals_[op] >= kOften;
    // The importer's words start with its file and its node, which the report has no use for.
    const std::size_t start = refusal.reason.find(refusal.node ? "): " : ": ");
    const std::string reason = refusal.reason.substr(refusal.reason.find(' ', start) + 1);
    for (const Ort::ConstNode& node : nodes) {
      const bool is_it = static_cast<const OrtNode*>(node) == refusal.node;
      if (!refusal.node || is_it || (is_often && op_of(node) == op)) left_[node] = reason;
    }
  }

  Nodes nodes_;  ///< In topological order.
  int64_t opset_;
  bool takes_all_;
  std::map<std::string, Ort::ConstNode> producers_;
  std::map<std::string, std::vector<const OrtNode*>> readers_;
  std::set<std::string> outputs_;
  std::map<const OrtNode*, std::string> left_;  ///< Each with its reason.
  std::map<std::string, int> refusals_;
  std::map<NodeSet, bool> pays_;  ///< For the subgraphs that have been imported.
};

}  // namespace

Partition partition(Ort::ConstGraph graph, bool takes_all) {
  Partitioner partitioner(graph, takes_all);
  // The body of an If or a Loop is offered first. It is better taken with that node, later.
  if (graph.GetParentNode() && partitioner.knows_every_op() && fuses_captures()) return {};
  return partitioner.run();
}

}  // namespace cinter::provider
