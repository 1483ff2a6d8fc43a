#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>

namespace cinter {

/// Stops runs from another thread. Copies share one flag.
class CancelToken {
 public:
  void cancel() const { *flag_ = true; }
  void reset() const { *flag_ = false; }
  [[nodiscard]] bool is_cancelled() const { return *flag_; }

 private:
  std::shared_ptr<std::atomic<bool>> flag_ = std::make_shared<std::atomic<bool>>(false);
};

/// When a run gives up, with an error of the kind `kResources`. It looks every few milliseconds,
/// also in any compiling that it must do first, and once more before it returns.
struct RunLimits {
  std::optional<std::chrono::steady_clock::time_point> deadline = {};
  std::optional<CancelToken> cancel = {};
};

}  // namespace cinter
