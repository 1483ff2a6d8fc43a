#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "cinter/error.h"

namespace cinter {

/// Reports an error that the user can fix. Give the place, the values and a way forward.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Reports a bug in Cinter.
[[noreturn]] void internal_error(std::string_view what,
                                 std::source_location where = std::source_location::current());

/// States an invariant. It is checked in every build.
inline void ensure(bool condition, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!condition) internal_error(what, where);
}

/// Runs `body`, and puts `place` in front of any error that it throws.
template <class Body>
decltype(auto) with_context(std::string_view place, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (Error& error) {
    // In place, so that an error of a derived type stays one.
    error = Error(fmt::format("{}: {}", place, error.what()), error.kind());
    throw;
  }
}

}  // namespace cinter
