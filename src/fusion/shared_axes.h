#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fusion/compute_dag.h"

namespace cinter::fusion {

/// An axis along which the stages of a group can be cut into tiles that need nothing of each other.
struct SharedAxis {
  Dim extent;
  /// Its name in each stage. Panels, and tiny stages that each tile can repeat, may lack it.
  std::map<const Stage*, Symbol> in;
};

/// Found from what each stage reads, and from nothing else. In the order of the last output's axes.
[[nodiscard]] std::vector<SharedAxis> find_shared_axes(const ComputeDag& dag);

[[nodiscard]] bool is_shared(const std::vector<SharedAxis>& shared, const Stage& stage,
                             const Symbol& axis);

/// How many times the formula of `stage` is evaluated.
[[nodiscard]] Dim evaluations(const Stage& stage);

/// The terms that `stage` combines into each element: K, for a matmul.
[[nodiscard]] Dim depth_of(const Stage& stage);

/// Whether `stage` costs too little to share out, or to mind repeating in each tile.
[[nodiscard]] bool is_tiny(const Stage& stage);

}  // namespace cinter::fusion
