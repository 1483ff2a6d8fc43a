#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/judge.h"
#include "passes/weights.h"

namespace cinter::check {

/// Snapshots of a program after its graph passes, to find the pass that changes its results.
class History {
 public:
  explicit History(Program imported) { add("", {{}, std::move(imported)}, false); }

  /// `is_checked` says whether `first_change` compares this snapshot with the one before.
  void add(std::string pass, passes::Phases phases, bool is_checked);

  /// Interprets the whole program before and after each sequence of consecutive checked passes. If
  /// the results differ by more than rounding, it finds the first pass after which they do.
  [[nodiscard]] std::optional<Finding> first_change(std::span<const Tensor> inputs,
                                                    const Settings& settings) const;

 private:
  struct Stage {
    std::string pass;
    passes::Phases phases;
  };

  [[nodiscard]] static std::optional<Finding> first_change(std::span<const Stage> stages,
                                                           const std::vector<Tensor>& inputs,
                                                           const Settings& settings);

  /// Each is a baseline snapshot, followed by those after consecutive checked passes.
  std::vector<std::vector<Stage>> runs_;
};

}  // namespace cinter::check
