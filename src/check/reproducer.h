#pragma once

#include <filesystem>
#include <functional>

#include "check/settings.h"
#include "check/shrink.h"
#include "cinter/options.h"

namespace cinter::check {

using Replay = std::function<bool(const Case&, const Options&)>;

/// Shrinks the ops of a group as long as it still `fails`. Then it writes `repro.cir`, a `.npy`
/// file for each input, and `replay.sh` to `folder`, and returns the path of `repro.cir`. With
/// `as_one_kernel`, the ops are wrapped in a fusion, which no pass rewrites.
[[nodiscard]] std::filesystem::path write_reproducer(const Case& group, bool as_one_kernel,
                                                     const Options& options,
                                                     const Settings& settings, const Replay& fails,
                                                     const std::filesystem::path& folder);

}  // namespace cinter::check
