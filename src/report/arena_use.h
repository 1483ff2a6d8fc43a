#pragma once

#include <vector>

#include "runtime/plan.h"

namespace cinter::report {

/// The offset and live range of each buffer in the arena. Time is counted in steps of the plan,
/// with both sides of a branch and the body of a loop counted once each.
struct ArenaUse {
  struct Allocation {
    int64_t offset = 0;
    int64_t bytes = 0;
    int first = 0;  ///< The step that writes it.
    int last = 0;   ///< The last that needs it.
    std::string type;
  };

  std::vector<int> steps;  ///< The group of each, or -1.
  std::vector<Allocation> allocations;
  int64_t bytes = 0;
};

[[nodiscard]] ArenaUse arena_use(const plan::Procedure& procedure, const Bindings& sizes);

}  // namespace cinter::report
