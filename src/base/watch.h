#pragma once

#include <cstdint>
#include <functional>

#include "cinter/limits.h"

namespace cinter {

/// Throws if the deadline has passed or the token is cancelled.
void enforce(const RunLimits& limits);

/// While it lives, each `checkpoint` of this thread calls `look`, which throws to stop the work.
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

/// Whatever may take long calls this now and then.
void checkpoint();

/// For a loop whose steps take nanoseconds, which is too little to pay for a `checkpoint` in each.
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
