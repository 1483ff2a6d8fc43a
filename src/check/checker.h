#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "check/settings.h"
#include "cinter/check.h"
#include "driver/runner.h"

namespace cinter::check {

/// A runner that raises each check failure as soon as it is found.
[[nodiscard]] std::unique_ptr<Runner> make_checked_runner(const Program& program,
                                                          const Options& options,
                                                          const Settings& settings);

/// One run, which goes on past failures. With a `repro_dir`, each failing group gets a folder
/// there.
[[nodiscard]] CheckReport run_check(const Program& program, const Options& options,
                                    const Settings& settings, std::span<const Tensor> inputs,
                                    const std::filesystem::path& repro_dir = {});

}  // namespace cinter::check
