#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "devices/cuda_api.h"

namespace cinter::mock {

using namespace devices::cuda;

/// The work of all streams, as a graph of what must come first. A task runs only when the host
/// waits for it, or for something that follows it. So work that nothing orders runs out of order.
class Streams {
 public:
  struct Task {
    std::function<Status()> work;  ///< Null for a mere point in a stream, and once it has run.
    std::vector<std::shared_ptr<Task>> after;
    bool takes_no_time = false;
  };
  using Point = std::shared_ptr<Task>;

  /// Any other handle stands for a stream that ignores the default one.
  [[nodiscard]] Handle create(unsigned flags);
  Point add(Handle stream, std::function<Status()> work, const Point& after = nullptr);

  /// Runs all that leads up to `point`.
  [[nodiscard]] static Status finish(const Point& point);
  /// Does the same, if none of that takes any time. Gives whether it did.
  static bool finish_if_idle(const Point& point);
  /// Runs everything, and the stream that was used last comes first.
  [[nodiscard]] Status finish_all();

 private:
  struct Tail {
    Point point;
    long time = 0;
  };

  std::map<Handle, Tail> tails_;
  std::set<Handle> followers_;  ///< Those that take turns with the default stream.
  Address handles_ = 1 << 20;
  long time_ = 0;
};

}  // namespace cinter::mock
