#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "driver/pipeline.h"

namespace cinter {

/// A fusion group as reports show it. It points into its compilation.
struct GroupInfo {
  const Program* program = nullptr;  ///< The one that `node` is in.
  const Node* node = nullptr;
  std::string name;          ///< Its kernel's, or its custom call's.
  std::vector<int> kernels;  ///< Those that it launches, as positions in `Lowered::kernels`.
  std::vector<std::string> sources;
  bool prepares = false;  ///< It runs once, on weights.

  /// The groups whose results it reads, each with the reason that the two were not fused.
  std::map<int, std::string> producers;
  /// The same for earlier groups that were candidates for sibling fusion with it.
  std::map<int, std::string> siblings;
  std::set<int> inputs;   ///< The model inputs that it reads.
  std::set<int> outputs;  ///< The model outputs that it writes.
};

/// The groups, by their ids.
[[nodiscard]] std::vector<GroupInfo> map_groups(const Compilation& compilation);

}  // namespace cinter
