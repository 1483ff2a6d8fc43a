#pragma once

#include <span>
#include <vector>

#include "base/target.h"
#include "cost/machine.h"
#include "cost/matmul_plan.h"
#include "graph/program.h"

/// Estimates the time of a kernel, as a roofline does: from the instructions that its stages issue,
/// the bytes that its tasks move at each level of the caches, and how well they fill the threads.
///
/// With AVX2, a matmul of 128 x 768 x 768 issues 9.4 million FMAs. At two in a cycle that is 4.7
/// million cycles, beside which its 3 MB hardly count. With one row, the bytes are all that do.
namespace cinter::cost {

/// The time of one launch, in cycles, by what it goes on.
struct Cycles {
  double launching = 0;
  double computing = 0;
  double moving = 0;  ///< Operands and results, once.
  double rereading_weights = 0;
  double spilling = 0;  ///< Scratch, and operands that are read again, out of the first cache.
  double idling = 0;    ///< Threads that have no task.

  [[nodiscard]] double total() const {
    return launching + computing + moving + rereading_weights + spilling + idling;
  }
};

/// A fusion's body, as it will be tiled.
class KernelModel {
 public:
  KernelModel(const Program& group, const Target& target);
  KernelModel(const KernelModel&) = delete;
  KernelModel& operator=(const KernelModel&) = delete;

  [[nodiscard]] std::size_t stages() const { return dag_.stages.size(); }
  /// Where each open size is about `usual`, and the `cached` arguments lie in the second cache.
  [[nodiscard]] Cycles cycles(int threads, double usual = 1,
                              std::span<const std::size_t> cached = {}) const;

 private:
  class Estimator;

  const Target& target_;
  fusion::ComputeDag dag_;
  std::vector<fusion::SharedAxis> shared_;
  MatmulPlan plan_;  ///< It has no configuration if there is no matmul.
  /// For each stage, the buffers that it reads, each once.
  std::vector<std::vector<loop::Buffer>> sources_;
};

}  // namespace cinter::cost
