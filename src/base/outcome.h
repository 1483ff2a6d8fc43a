#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cinter/device.h"

namespace cinter {

/// Whether a run on a device met an index out of range. The host does not wait to learn that: the
/// outcome goes with the run's results, and with whatever is computed from them, and is delivered
/// when the host reads any of those. Many threads may use one at once.
class Outcome {
 public:
  /// Once `end` is reached, `fault` gives the run's own error, if it has one. `causes` are the
  /// outcomes of the runs that made its inputs. Without an `end`, the run is done.
  Outcome(std::shared_ptr<Event> end, std::function<std::optional<std::string>()> fault,
          std::vector<std::shared_ptr<Outcome>> causes)
      : end_(std::move(end)), fault_(std::move(fault)), causes_(std::move(causes)) {}

  /// Whether the run is done. It does not wait.
  [[nodiscard]] bool is_in();
  /// Whether it is in, and has nothing more to report.
  [[nodiscard]] bool is_spent();
  /// Whether `deliver_unread` has thrown its error. Reading the results still does, but later runs
  /// don't inherit it, since another library may have reused their memory.
  [[nodiscard]] bool is_announced() const { return is_announced_; }
  /// Waits for the run, and throws its error.
  void deliver();

  /// Another library may read the results, and never ask. So a thread keeps the outcomes of its
  /// runs, and `deliver_unread` throws the first error that is in and that nobody has been given.
  static void keep_until_read(std::shared_ptr<Outcome> outcome);
  static void deliver_unread();

 private:
  [[nodiscard]] std::optional<std::string> error();

  std::recursive_mutex mutex_;
  std::shared_ptr<Event> end_;
  std::function<std::optional<std::string>()> fault_;  ///< Null once `error_` is known.
  std::vector<std::shared_ptr<Outcome>> causes_;
  std::optional<std::string> error_;
  bool is_delivered_ = false;
  std::atomic<bool> is_announced_ = false;
};

}  // namespace cinter
