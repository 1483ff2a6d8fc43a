#pragma once

#include <string>
#include <utility>

#include "base/dim.h"
#include "cinter/error.h"

namespace cinter {

/// A run broke `guard`, at these `sizes`. A caller that chose one of them may choose again.
struct GuardError : Error {
  GuardError(const std::string& message, Guard guard, Bindings sizes)
      : Error(message), guard(std::move(guard)), sizes(std::move(sizes)) {}

  Guard guard;
  Bindings sizes;
};

}  // namespace cinter
