#pragma once

#include <functional>

#include "cinter/limits.h"

namespace cinter {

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

}  // namespace cinter
