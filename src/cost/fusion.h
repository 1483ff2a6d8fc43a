#pragma once

#include <optional>
#include <string>

#include "base/target.h"
#include "graph/program.h"

namespace cinter::cost {

/// Why `group` would take too long to compile, if it would.
[[nodiscard]] std::optional<std::string> why_too_large(const Program& group);

/// Any group lowers correctly, but not every one well. This says why `group` would not, if so.
[[nodiscard]] std::optional<std::string> why_not_fuse(const Program& group, const Target& target);

}  // namespace cinter::cost
