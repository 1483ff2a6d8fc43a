#pragma once

#include <cstdint>
#include <functional>

#include "base/watch.h"

namespace cinter {

/// The threads that the runtime lends to a host function. By default, that is its own alone.
struct Team {
  /// No two tasks that run at once have the same `member`, which is below the team's size and the
  /// count of tasks. A task may throw. Only the caller has a memory budget, so it allocates for
  /// all.
  using Task = std::function<void(std::int64_t task, int member, Pacer& pacer)>;

  int size = 1;
  std::function<void(std::int64_t tasks, const Task&)> share = [](std::int64_t tasks,
                                                                  const Task& run) {
    Pacer pacer;
    for (std::int64_t task = 0; task < tasks; ++task) run(task, 0, pacer);
  };
};

}  // namespace cinter
