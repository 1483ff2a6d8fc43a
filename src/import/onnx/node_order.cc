#include "import/onnx/node_order.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "base/error.h"

namespace cinter::onnx_import {
namespace {

using Names = std::set<std::string_view>;

Names free_names(const Graph& graph);

/// Its inputs, and what its subgraphs read from around them.
Names names_read_by(const ModelNode& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const auto& [name, value] : node.attributes) {
    if (const auto* inner = std::get_if<Subgraph>(&value)) names.merge(free_names(**inner));
  }
  names.erase("");
  return names;
}

/// What the graph reads, and does not define.
Names free_names(const Graph& graph) {
  Names names;
  for (const ModelNode& node : graph.nodes) names.merge(names_read_by(node));
  for (const DeclaredPort& output : graph.outputs) names.insert(output.name);
  for (const DeclaredPort& input : graph.inputs) names.erase(input.name);
  for (const auto& [name, tensor] : graph.initializers) names.erase(name);
  for (const ModelNode& node : graph.nodes) {
    for (const std::string& name : node.outputs) names.erase(name);
  }
  return names;
}

/// For each node, the positions of the nodes whose outputs it reads.
std::vector<std::vector<std::size_t>> find_producers(const Graph& graph) {
  std::unordered_map<std::string_view, std::size_t> definitions;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) definitions.emplace(name, i);
  }
  // A node that defines one of these again is refused later, for that reason.
  for (const DeclaredPort& input : graph.inputs) definitions.erase(input.name);
  for (const auto& [name, tensor] : graph.initializers) definitions.erase(name);

  std::vector<std::vector<std::size_t>> producers(graph.nodes.size());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view name : names_read_by(graph.nodes[i])) {
      if (definitions.contains(name)) producers[i].push_back(definitions.at(name));
    }
  }
  return producers;
}

}  // namespace

void sort_nodes(Graph& graph) {
  enum class State : std::uint8_t { kUnseen, kOnPath, kPlaced };
  std::vector<std::vector<std::size_t>> unvisited = find_producers(graph);
  std::vector<State> states(graph.nodes.size());
  std::vector<ModelNode> sorted;
  // A depth-first search with a stack of its own, since a chain of nodes may be very long.
  for (std::size_t root = 0; root < states.size(); ++root) {
    if (states[root] == State::kPlaced) continue;
    for (std::vector path{root}; !path.empty();) {
      const std::size_t node = path.back();
      states[node] = State::kOnPath;
      if (unvisited[node].empty()) {
        states[node] = State::kPlaced;
        sorted.push_back(std::move(graph.nodes[node]));
        path.pop_back();
        continue;
      }
      const std::size_t producer = unvisited[node].back();
      unvisited[node].pop_back();
      if (states[producer] == State::kUnseen) path.push_back(producer);
      if (states[producer] == State::kOnPath) {
        fail("the graph has a cycle: node '{}' reads from node '{}', which depends on it",
             graph.nodes[node].name, graph.nodes[producer].name);
      }
    }
  }
  graph.nodes = std::move(sorted);
}

}  // namespace cinter::onnx_import
