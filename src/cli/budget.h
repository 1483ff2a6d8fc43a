#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/dataset.h"

namespace cinter::cli {

/// Layers to keep in f32, and the greatest error of any output with them.
struct Remedy {
  std::vector<std::string> keep_f32;
  double error = 0;
};

/// Finds few layers with which no output's error on `dataset` is past `budget`. They include those
/// that the trial keeps already. Nothing if even all of them would not do.
[[nodiscard]] std::optional<Remedy> meet_budget(const Trial& trial, const Dataset& dataset,
                                                double budget);

}  // namespace cinter::cli
