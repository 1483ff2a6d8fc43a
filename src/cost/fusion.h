#pragma once

#include <array>
#include <optional>
#include <string>

#include "cost/time.h"

/// Any group lowers correctly, so whether to fuse two is only a matter of time: to compile, and to
/// run.
namespace cinter::cost {

/// An open size may turn out small, middling or large, and a fusion must not lose at any.
inline constexpr std::array kUsualSizes = {1.0, 64.0, 1024.0};

/// A group's time at each of those.
struct Forecast {
  std::array<Cycles, kUsualSizes.size()> cycles;
  std::size_t stages = 0;
  bool runs_in_bands = false;
};

[[nodiscard]] Forecast forecast(const Program& group, const Target& target);

/// For a body that has no open size.
[[nodiscard]] double estimate_seconds(const Program& group, const Target& target, int threads);

/// Why `group` would take too long to compile, if it would.
[[nodiscard]] std::optional<std::string> why_too_large(const Program& group);

/// Why one kernel for `both` would be worse than one for each, if it would. It `is_unfinished` if
/// more readers of its values are expected to join.
[[nodiscard]] std::optional<std::string> why_not_fuse(const Forecast& first, const Forecast& second,
                                                      const Forecast& both, bool is_unfinished);

/// Whether, at every size, threads without a task add half as much again to the time hoped for.
[[nodiscard]] bool idles_more(const Forecast& actual, const Forecast& hoped);

}  // namespace cinter::cost
