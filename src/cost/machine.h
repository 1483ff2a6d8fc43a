#pragma once

#include <algorithm>

#include "base/target.h"

namespace cinter::cost {

/// What one core of a target does in a cycle. Every estimate is made of these rates. They are
/// nominal, so that a compilation never depends on a measurement, and `./dev trials estimates`
/// shows how near they come. A GPU is priced as a large CPU is.
class Machine {
 public:
  static constexpr double kCyclesInASecond = 3e9;
  /// To wake the threads, and wait for the last of them.
  static constexpr double kCyclesToLaunch = 3000;

  explicit Machine(const Target& target) : target_(target) {}

  /// For `count` elements that each take `ops`, as `loop::cost_of` counts them.
  [[nodiscard]] double cycles_to_compute(double count, double ops) const {
    return count * ops / target_.lanes(DType::kF32) / kVectorOpsInACycle;
  }

  /// For `terms` that are each added to one vector of sums. Without an instruction, a term is a
  /// multiplication and an addition.
  [[nodiscard]] double cycles_to_multiply(double terms, const MmaInstruction* row) const {
    if (row == nullptr) return terms / (kVectorOpsInACycle / 2);
    const double vectors =
        row->n == MmaInstruction::kLanes ? 1 : 1.0 * row->n / target_.lanes(row->sum);
    return terms / (row->m * vectors * row->k * row->rate);
  }

  /// Weights have left the caches by the time that a run needs them.
  [[nodiscard]] static double cycles_to_fetch(double bytes) { return bytes / kBytesFromMemory; }

  [[nodiscard]] static double cycles_from_l2(double bytes) { return bytes / kBytesFromL2; }

  /// To write or read part of a value of `footprint` bytes that passes from kernel to kernel.
  [[nodiscard]] double cycles_between_kernels(double bytes, double footprint) const {
    return bytes / (stays_in_l3(footprint) ? kBytesFromL3 : kBytesFromMemory);
  }

  /// To write a whole output. A cache fetches each line first, unless the stores go past it.
  [[nodiscard]] double cycles_to_write(double bytes, double footprint) const {
    return cycles_between_kernels(stays_in_l3(footprint) ? 2 * bytes : bytes, footprint);
  }

  /// To write or read what a task keeps coming back to, where all of that takes `footprint` bytes.
  [[nodiscard]] double cycles_within_a_task(double bytes, double footprint) const {
    const auto misses = [&](int64_t cache) {
      return bytes * std::max(1 - static_cast<double>(cache) / std::max(footprint, 1.0), 0.0);
    };
    const bool fits = footprint * target_.cores <= static_cast<double>(target_.l3_bytes);
    return misses(target_.l1_bytes) / kBytesFromL2 +
           misses(target_.l2_bytes) / (fits ? kBytesFromL3 : kBytesFromMemory);
  }

  /// How many times as long `bytes` take where a tile has a `run` of each `row`. The hardware's
  /// prefetcher starts late in each run, and passes its end. In runs of 1 KB, 16 MB took 1.6 times
  /// as long to read, and 3 times as long to write.
  [[nodiscard]] double in_runs_of(double run, double row, double bytes, bool writes) const {
    const double overrun = writes ? 2048 : 640;
    return bytes <= static_cast<double>(target_.l2_bytes) ? 1 : std::min(run + overrun, row) / run;
  }

  /// Arithmetic and traffic overlap: prefetching hides most of the shorter behind the longer.
  [[nodiscard]] static double overlapped(double computing, double moving) {
    return std::max(computing, moving) + std::min(computing, moving) / 3;
  }

 private:
  static constexpr double kVectorOpsInACycle = 2;
  static constexpr double kBytesFromL2 = 32;
  static constexpr double kBytesFromL3 = 16;
  static constexpr double kBytesFromMemory = 6;

  /// A kernel has several operands, and the weights pass through too.
  [[nodiscard]] bool stays_in_l3(double bytes) const {
    return bytes < static_cast<double>(target_.l3_bytes) / 4;
  }

  const Target& target_;
};

}  // namespace cinter::cost
