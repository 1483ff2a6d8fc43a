#pragma once

#include <optional>
#include <string>

namespace cinter {

/// How many CPUs the process may use, by its affinity and its cgroups' quotas.
[[nodiscard]] int available_cpus();

/// The least quota of this process's cgroup and those above it, in whole CPUs, rounded up. `root`
/// is where /proc and /sys lie.
[[nodiscard]] std::optional<int> cpu_quota(const std::string& root = "");

/// A new thread inherits its parent's affinity, and under OMP_PROC_BIND, OpenMP has bound that to
/// one place. This lets the calling thread run on all of OpenMP's places again.
void leave_openmp_place();

}  // namespace cinter
