#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include <fmt/format.h>
#include <unistd.h>

namespace cinter::cli {

/// Redraws a bar on standard error, if that is a terminal. A `share` of 1 ends its line.
inline void draw_progress(std::string_view label, double share) {
  if (isatty(STDERR_FILENO) == 0) return;
  constexpr int kWidth = 40;
  const std::string done(static_cast<std::size_t>(share * kWidth), '#');
  fmt::print(stderr, "\r{} [{:<{}}] {:3.0f}%{}", label, done, kWidth, 100 * share,
             share < 1 ? "" : "\n");
}

/// Erases the bar, to make room for a message.
inline void clear_progress() {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K");
}

}  // namespace cinter::cli
