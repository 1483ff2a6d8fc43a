#pragma once

#include <optional>

#include "loop/function.h"

namespace cinter::loop {

/// A task that may run for long polls `KernelCall::stop`, so that a deadline can end it. This gives
/// the most iterations of `loop` that may lie between two polls, or nothing if the whole loop is
/// short at every size, as those of a tile are.
[[nodiscard]] std::optional<int64_t> polling_interval(const For& loop);

}  // namespace cinter::loop
