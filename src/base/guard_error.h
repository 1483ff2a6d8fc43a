#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/dim.h"
#include "cinter/error.h"

namespace cinter {

// The texts of the guards on what an importer assumed, which another import may do without. They
// survive the cache and export, so such a guard is known by its text.
inline constexpr std::string_view kBrokenAssumption = "the data breaks assumption ";
inline constexpr std::string_view kNotAPlainReshape =
    "a computed size is 0 or -1, which needs a compilation of its own: run the model itself";

[[nodiscard]] inline bool is_assumption(const Guard& guard) {
  return guard.what == kNotAPlainReshape || guard.what.starts_with(kBrokenAssumption);
}

/// `guard` failed at these `sizes`. A caller that chose one of the sizes may retry with another.
struct GuardError : Error {
  GuardError(const std::string& message, Guard guard, Bindings sizes)
      : Error(message), guard(std::move(guard)), sizes(std::move(sizes)) {}

  Guard guard;
  Bindings sizes;
};

}  // namespace cinter
