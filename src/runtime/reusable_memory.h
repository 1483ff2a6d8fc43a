#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cinter/device.h"

namespace cinter {

/// Memory is freed once this many consecutive runs have not needed it. A workload that needs it
/// more often never allocates again, and a rarer large run pays for page faults as the first did.
inline constexpr std::int64_t kIdleRuns = 32;

/// A block that is kept from run to run. It grows at once, but shrinks only after `kIdleRuns`.
struct Memory {
  std::shared_ptr<void> block;
  std::int64_t capacity = 0;
  std::int64_t used = 0;
  std::int64_t idle_runs = 0;  ///< Consecutive runs that have left most of it unused.

  /// Loses the contents, if it grows.
  std::byte* resize(std::int64_t bytes, Device* device);
  /// Counts a run that has ended, and frees the block if it has long been too large. True if so.
  bool age();
};

}  // namespace cinter
