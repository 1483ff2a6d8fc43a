#pragma once

#include "cinter/registry.h"
#include "runtime/plan.h"

namespace cinter {

/// A built-in op, whose work is sequential by nature, or a registered one. Any other name is an
/// error.
[[nodiscard]] HostFunction host_function(const plan::HostCall& call);

}  // namespace cinter
