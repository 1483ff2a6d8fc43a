#pragma once

#include <cstdint>
#include <functional>

#include "cinter/limits.h"

namespace cinter {

/// Throws if the deadline has passed or the token is cancelled.
void enforce(const RunLimits& limits);

/// While it lives, each `checkpoint` on this thread calls `look`, which throws to stop the work.
class Watch {
 public:
  explicit Watch(std::function<void()> look);
  /// `limits` must outlive it.
  explicit Watch(const RunLimits& limits);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

 private:
  friend void checkpoint();

  std::function<void()> look_;
  const Watch* outer_;
};

/// A cancellation point. Anything that may take long calls it regularly.
void checkpoint();

/// Calls `checkpoint` occasionally, for a loop whose steps are too short to afford one each.
class Pacer {
 public:
  /// A millisecond or so of such steps lies between two checkpoints.
  static constexpr std::int64_t kSteps = 1 << 16;

  void advance(std::int64_t steps = 1) {
    left_ -= steps;
    if (left_ > 0) return;
    left_ = kSteps;
    checkpoint();
  }

 private:
  std::int64_t left_ = kSteps;
};

}  // namespace cinter
