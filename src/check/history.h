#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/judge.h"
#include "passes/weights.h"

namespace cinter::check {

/// A program after each graph pass.
class History {
 public:
  explicit History(Program imported) { add("", {{}, std::move(imported)}, false); }

  /// `is_held` if `first_change` should compare it with the stage before.
  void add(std::string pass, passes::Phases phases, bool is_held);

  /// Interprets the whole program at both ends of each run of passes that are held. If the two
  /// differ by more than rounding, it finds the first pass after which they do.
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

  /// Each is a stage, and then those that are held.
  std::vector<std::vector<Stage>> runs_;
};

}  // namespace cinter::check
