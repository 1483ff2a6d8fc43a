#pragma once

#include <optional>
#include <vector>

#include "cost/matmul_plan.h"
#include "fusion/winograd.h"

namespace cinter::cost {

/// How one kernel runs a whole Winograd convolution. A task takes some patches of one row through
/// both transforms and all the products, and so reads all the weights.
struct WinogradPlan {
  /// Those of the stages that have the image's shape. The others compute what a tile of these
  /// reads.
  std::vector<fusion::SharedAxis> shared;
  int down;  ///< The shared axes that are the image's sides.
  int across;
  int64_t height;  ///< Of a task, in pixels.
  int64_t width;
  const fusion::Stage* products;
  MatmulConfig config;
};

/// Nothing unless `group` is such a convolution, its epilogue can be tiled with it, and one kernel
/// is faster than three. `dag` is that of `group`.
[[nodiscard]] std::optional<WinogradPlan> plan_winograd(const Program& group,
                                                        const fusion::ComputeDag& dag,
                                                        const Target& target);

/// Whether one kernel is the faster, for rows of `across` patches, `products` in each, and so many
/// channels in and out.
[[nodiscard]] bool suits_one_kernel(int64_t across, int64_t products, int64_t inputs,
                                    int64_t outputs, const Target& target);

}  // namespace cinter::cost
