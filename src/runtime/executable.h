#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/plan.h"
#include "runtime/thread_pool.h"
#include "runtime/workspace.h"

namespace cinter {

/// Finds kernels by name, and owns their code. It gives a `KernelFunction`, or a device's handle.
using Kernels = std::function<void*(const std::string&)>;

/// In a plan with accuracy checks, returns the function that replaces a host call, or null to keep
/// it.
using Judges = std::function<HostFunction(const plan::HostCall&)>;

/// A plan with its kernels and prepared weights. Many threads may run it at once.
class Executable {
 public:
  /// Moves the weights to `device`, if there is one, and runs the prepare phase.
  Executable(plan::Plan plan, Kernels kernels, int threads,
             std::shared_ptr<Device> device = nullptr, const Judges& judges = nullptr);

  /// As `Options::memory_limit`. It is set before any run.
  void limit_memory(int64_t bytes) { linkage_.memory_limit = bytes; }
  /// Frees what no run is using.
  void release_memory() const;

  /// As `Workspace::run`.
  Usage run(std::span<const Tensor> inputs, std::span<Tensor> outputs, Stream* stream = nullptr,
            Resumed resumed = {}) const;
  [[nodiscard]] std::vector<Tensor> run(std::span<const Tensor> inputs) const;

  /// It must not outlive this.
  [[nodiscard]] std::unique_ptr<Workspace> new_workspace() const;

  /// What a run will use, as far as that does not depend on its inputs.
  [[nodiscard]] Usage expected_usage() const;

  [[nodiscard]] int threads() const { return linkage_.threads; }
  [[nodiscard]] const std::shared_ptr<Device>& device() const { return linkage_.device; }
  [[nodiscard]] const plan::Plan& plan() const { return plan_; }

 private:
  void link_host_calls(const plan::Block& block, const Judges& judges);
  void upload_constants(const plan::Procedure& procedure);
  void drop_file_pages() const;
  void prepare();

  struct IdleWorkspace {
    std::unique_ptr<Workspace> workspace;
    int64_t since;  ///< The count of runs when it was last used.
  };

  ThreadLease threads_;
  plan::Plan plan_;
  Kernels kernels_;
  Linkage linkage_;
  mutable std::mutex mutex_;
  mutable std::vector<IdleWorkspace> idle_workspaces_;  ///< The latest used last.
  mutable int64_t runs_ = 0;
};

}  // namespace cinter
