#pragma once

#include <set>
#include <vector>

namespace cinter::passes {

/// The dependence graph of fusion groups: a DAG whose vertices can be merged. Vertices are added in
/// topological order. Given a -> b -> c and a -> c, merging a with b is allowed, but merging a with
/// c would make a cycle through b, which `are_apart` detects.
class GroupGraph {
 public:
  int add(const std::set<int>& sources);

  /// The vertex that `group` is now part of.
  [[nodiscard]] int find(int group) const;
  [[nodiscard]] const std::set<int>& sources(int group) const { return vertices_[group].sources; }

  /// Whether a path through a third vertex joins the two, so that merging them would make a cycle.
  [[nodiscard]] bool are_apart(int a, int b) const;
  /// Makes `from` a part of `into`.
  void merge(int from, int into);

  /// The remaining vertices in topological order. Ties keep the order in which they were added.
  [[nodiscard]] std::vector<int> order() const;

 private:
  struct Vertex {
    std::set<int> sources;
    std::set<int> users;
    int height = 0;  ///< Greater than every source's height. It prunes the search for paths.
    mutable int merged_into = -1;
  };

  std::vector<Vertex> vertices_;
};

}  // namespace cinter::passes
