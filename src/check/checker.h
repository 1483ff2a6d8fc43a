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

/// Checks runs of one program, and goes on past failures.
class Checker {
 public:
  /// With a `repro_dir`, each failing group gets a folder there.
  Checker(const Program& program, Options options, Settings settings,
          std::filesystem::path repro_dir = {});
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker();

  /// Tells whether all has been well so far.
  bool add(std::span<const Tensor> inputs);
  [[nodiscard]] CheckReport report() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The same for one run.
[[nodiscard]] CheckReport run_check(const Program& program, const Options& options,
                                    const Settings& settings, std::span<const Tensor> inputs,
                                    const std::filesystem::path& repro_dir = {});

}  // namespace cinter::check
