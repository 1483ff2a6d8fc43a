#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fusion/compute_dag.h"

namespace cinter::fusion {

/// An axis along which the stages of a fusion can be cut into tiles that need nothing of each
/// other. In a softmax over rows, each stage reads only its own row of the others, so the rows are
/// shared. The columns are not, since each element of the result reads the sum over all of them.
struct SharedAxis {
  Dim extent;
  /// Its name in each stage. Panels, and tiny stages that each tile can repeat, may lack it.
  std::map<const Stage*, Symbol> in;
};

/// Found from what each stage reads, and from nothing else. In the order of the last output's axes.
/// Any stages before `first` count as arguments, and must give no output.
[[nodiscard]] std::vector<SharedAxis> find_shared_axes(const ComputeDag& dag,
                                                       const Stage* first = nullptr);

/// The position of `axis` of `stage` among the shared axes, or -1.
[[nodiscard]] int find_shared(const std::vector<SharedAxis>& shared, const Stage& stage,
                              const std::optional<Symbol>& axis);

[[nodiscard]] bool is_shared(const std::vector<SharedAxis>& shared, const Stage& stage,
                             const Symbol& axis);

/// How many times the formula of `stage` is evaluated.
[[nodiscard]] Dim evaluations(const Stage& stage);

/// The terms that `stage` combines into each element: K, for a matmul.
[[nodiscard]] Dim depth_of(const Stage& stage);

/// Whether `stage` costs too little to share out, or to mind repeating in each tile.
[[nodiscard]] bool is_tiny(const Stage& stage);

}  // namespace cinter::fusion
