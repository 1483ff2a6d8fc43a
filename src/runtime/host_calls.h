#pragma once

#include "cinter/registry.h"
#include "runtime/plan.h"

namespace cinter {

/// A built-in op, which may use `threads`, or a registered one. Any other name is an
/// error.
[[nodiscard]] HostFunction host_function(const plan::HostCall& call, int threads);

}  // namespace cinter
