#pragma once

#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "driver/runner.h"
#include "report/cost.h"

namespace cinter::report {

/// Where the time of a run goes.
struct Profile {
  /// A group, or else other work of one name, such as all copies. Its figures are for a whole run.
  struct Row {
    int group = -1;
    std::string name;
    std::vector<std::string> sources = {};
    int64_t calls = 0;
    Cost cost = {};
    double seconds = 0;            ///< The median over the runs.
    double estimated_seconds = 0;  ///< By the cost model, or 0 where that has no estimate.
    double share = 0;              ///< Of the seconds of all rows.

    [[nodiscard]] double flops_per_second() const { return seconds > 0 ? cost.flops / seconds : 0; }
    [[nodiscard]] double bytes_per_second() const { return seconds > 0 ? cost.bytes / seconds : 0; }
  };

  struct Span {
    std::size_t row = 0;
    double start = 0;  ///< In seconds from the start of the run.
    double seconds = 0;
  };

  std::vector<Row> rows;       ///< In the order in which a run first reaches them.
  std::vector<Span> timeline;  ///< The last run.
  int64_t runs = 0;
  bool by_events = false;  ///< The times are from a device's events, and not the host's clock.
  Bindings sizes;
};

/// Runs once to warm up and count, and then at least three times and for `duration`. On a device,
/// each launch is issued on its own, between two events.
[[nodiscard]] Profile profile(const Runner& runner, std::span<const Tensor> inputs,
                              std::chrono::milliseconds duration);

}  // namespace cinter::report
