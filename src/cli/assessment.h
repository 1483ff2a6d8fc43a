#pragma once

#include <optional>
#include <string>
#include <vector>

#include "check/settings.h"
#include "cli/budget.h"
#include "cli/summary.h"

namespace cinter::cli {

/// All that `cinter check` finds: whether the kernels are right, and what accuracy the model has.
struct Assessment {
  CheckReport report;
  std::size_t samples = 0;
  std::string reference;  ///< What the outputs' errors are against, if they were measured.
  std::vector<std::string> not_compared = {};  ///< The outputs that the reference lacks.
  std::vector<PrecisionLoss> intermediates = {};
  std::string first_to_part = {};  ///< Of those, and then of the outputs.
  std::optional<double> budget = {};
  std::optional<Remedy> remedy = {};

  [[nodiscard]] bool is_within_budget() const {
    return !budget || greatest_error(report.outputs) <= *budget;
  }
};

/// Without a folder of samples, `trial` has all its inputs. It is left with those of a sample.
[[nodiscard]] Assessment assess(Trial& trial, const Request& request,
                                const check::Settings& settings);

void add_assessment(Summary& summary, const Assessment& found);

}  // namespace cinter::cli
