#pragma once

#include <string>
#include <vector>

#include "provider/ort.h"

namespace cinter::provider {

/// How a graph is shared between Cinter and ONNX Runtime.
struct Partition {
  struct Left {
    std::string op;
    std::string reason;
  };

  /// No path leaves one of these and comes back to it, so each can be fused into one node.
  std::vector<std::vector<Ort::ConstNode>> subgraphs;
  std::vector<Left> left;  ///< One for each other node that no provider has yet.
};

/// Every subgraph is known to import. Unless `takes_all`, each is also expected to run faster.
[[nodiscard]] Partition partition(Ort::ConstGraph graph, bool takes_all);

}  // namespace cinter::provider
