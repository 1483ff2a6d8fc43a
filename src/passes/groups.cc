#include "passes/groups.h"

#include <algorithm>
#include <utility>

namespace cinter::passes {

int GroupGraph::add(const std::set<int>& sources) {
  const int added = static_cast<int>(vertices_.size());
  Vertex vertex;
  vertex.sources = sources;
  for (const int source : sources) {
    vertices_[source].users.insert(added);
    vertex.height = std::max(vertex.height, vertices_[source].height + 1);
  }
  vertices_.push_back(std::move(vertex));
  return added;
}

int GroupGraph::find(int group) const {
  int& parent = vertices_[group].merged_into;
  return parent < 0 ? group : parent = find(parent);
}

bool GroupGraph::are_apart(int a, int b) const {
  if (vertices_[a].height > vertices_[b].height) std::swap(a, b);
  std::set<int> seen;
  for (std::vector<int> pending = {b}; !pending.empty();) {
    const int vertex = pending.back();
    pending.pop_back();
    for (const int source : vertices_[vertex].sources) {
      if (source == a && vertex != b) return true;
      if (vertices_[source].height > vertices_[a].height && seen.insert(source).second)
        pending.push_back(source);
    }
  }
  return false;
}

void GroupGraph::merge(int from, int into) {
  Vertex& merged = vertices_[into];
  const Vertex gone = std::exchange(vertices_[from], {{}, {}, 0, into});
  for (const auto& [toward, back] :
       {std::pair(&Vertex::sources, &Vertex::users), {&Vertex::users, &Vertex::sources}}) {
    (merged.*toward).erase(from);
    for (const int neighbour : gone.*toward) {
      if (neighbour == into) continue;
      (merged.*toward).insert(neighbour);
      (vertices_[neighbour].*back).erase(from);
      (vertices_[neighbour].*back).insert(into);
    }
  }
  merged.height = std::max(merged.height, gone.height);
  for (std::vector<int> raised = {into}; !raised.empty();) {
    const Vertex& vertex = vertices_[raised.back()];
    raised.pop_back();
    for (const int user : vertex.users) {
      if (vertices_[user].height > vertex.height) continue;
      vertices_[user].height = vertex.height + 1;
      raised.push_back(user);
    }
  }
}

std::vector<int> GroupGraph::order() const {
  std::vector<std::size_t> waiting;
  std::set<int> ready;
  for (const Vertex& vertex : vertices_) {
    if (vertex.merged_into < 0 && vertex.sources.empty())
      ready.insert(static_cast<int>(waiting.size()));
    waiting.push_back(vertex.sources.size());
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    for (const int user : vertices_[order.back()].users) {
      if (--waiting[user] == 0) ready.insert(user);
    }
  }
  return order;
}

}  // namespace cinter::passes
