#pragma once

#include <chrono>
#include <functional>
#include <set>
#include <span>

#include "driver/runner.h"

namespace cinter::tune {

struct Result {
  Tuning winners;              ///< Empty unless the whole model was clearly faster with them.
  std::set<std::string> keys;  ///< The tuning keys of the kernels that a run launches.
  int candidates = 0;
  int rejected = 0;  ///< The candidates whose outputs differed in any bit.
  double seconds_before = 0;
  double seconds_after = 0;
};

/// Called with the fraction of the search that is done.
using Progress = std::function<void(double)>;

/// Autotunes by coordinate descent. Each candidate sets one choice, such as `block_rows = 96`, on
/// all kernels at once, and each kernel keeps it only if it gets clearly faster. Kernels are timed
/// inside the whole model, so that they see the caches as a real run leaves them. The search starts
/// from `cpu.tuning`, and begins no candidate that would end after `budget`.
[[nodiscard]] Result search(const Program& program, const Options& options, Target cpu,
                            std::span<const Tensor> inputs, std::chrono::duration<double> budget,
                            const Progress& progress);

}  // namespace cinter::tune
