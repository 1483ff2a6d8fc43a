#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/target.h"
#include "cinter/device.h"
#include "lower/planner.h"
#include "runtime/executable.h"
#include "runtime/thread_pool.h"

namespace cinter {

/// What turns loops into code, and where that runs.
struct Backend {
  enum class Kind : std::uint8_t { kLlvm, kC, kDevice };

  /// `name` is a target other than "reference". It is not looked at if there is a device.
  [[nodiscard]] static Backend named(std::string_view name,
                                     std::shared_ptr<Device> device = nullptr);
  /// The same, with all else that `options` say of the target.
  [[nodiscard]] static Backend chosen_by(const Options& options);

  [[nodiscard]] Kernels build(const lower::Lowered& lowered) const;

  Kind kind = Kind::kLlvm;
  Target target;
  std::shared_ptr<Device> device;
};

/// The target to assume for a GPU that is not present. Nothing for any other target.
[[nodiscard]] std::optional<Target> typical_gpu(std::string_view name);

/// Refuses the option `tf32` where nothing would act on it.
void expect_tf32(const Target& target, const Options& options);

}  // namespace cinter
