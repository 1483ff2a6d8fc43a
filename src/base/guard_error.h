#pragma once

#include <string>
#include <utility>

#include "base/dim.h"
#include "cinter/error.h"

namespace cinter {

/// `guard` failed at these `sizes`. A caller that chose one of the sizes may retry with another.
struct GuardError : Error {
  GuardError(const std::string& message, Guard guard, Bindings sizes)
      : Error(message), guard(std::move(guard)), sizes(std::move(sizes)) {}

  Guard guard;
  Bindings sizes;
};

}  // namespace cinter
