#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/hazards.h"
#include "cinter/device.h"
#include "cinter/registry.h"
#include "runtime/plan.h"
#include "runtime/recycler.h"
#include "runtime/reusable_memory.h"

namespace cinter {

/// The memory of runs that callers have captured in graphs of their own. They may replay those at
/// any time, so no other run gets it, and it lasts as long as the model.
struct CapturedMemory {
  std::mutex mutex;
  std::vector<std::shared_ptr<const void>> blocks;

  void keep(std::shared_ptr<const void> block) {
    const std::lock_guard lock(mutex);
    blocks.push_back(std::move(block));
  }
};

/// What the workspaces of one plan share, and never change.
struct Linkage {
  std::shared_ptr<Device> device;  ///< Null for the CPU. The tensors below lie on it.
  std::vector<void*> kernels;      ///< `KernelFunction`s, or the device's handles.
  std::map<const plan::HostCall*, HostFunction> host_functions;
  std::vector<Tensor> constants;
  std::vector<Tensor> mapped;  ///< Those of them that runs read from their files.
  std::vector<Tensor> prepared;
  std::shared_ptr<Recycler> recycler;
  std::shared_ptr<Hazards> hazards;  ///< Of the device.
  std::shared_ptr<CapturedMemory> captured = std::make_shared<CapturedMemory>();
  int threads = 1;
  int64_t memory_limit = 0;  ///< As `Options::memory_limit`.
  bool tf32 = false;
  /// Fills a group's results with NaN bits before its launch, to expose elements that it never
  /// writes.
  bool poisons = false;
};

/// A launch with its symbolic sizes evaluated.
struct Resolved {
  std::vector<int64_t> arguments;  ///< As in `KernelCall`.
  int64_t tasks = 0;
  int64_t work = 0;
  int64_t scratch_bytes = 0;
  std::uint64_t epoch = 0;
};

/// Does the work of one workspace, on the CPU's threads or in a device's stream.
class Executor {
 public:
  virtual ~Executor() = default;

  /// The work from here to `end` goes to `stream`, or without one to the executor's own.
  virtual void begin(Stream* stream) = 0;
  /// With `wait`, and on the executor's own stream, all is done on return.
  virtual void end(bool wait) = 0;

  /// Declares that the work from here to `end` touches a tensor that other streams may touch too.
  virtual void acquire(const Tensor& /*tensor*/, Hazards::Access /*access*/) {}

  /// Whether the stream that `begin` was given only records the work.
  [[nodiscard]] virtual bool is_captured() const { return false; }
  /// How many tasks of a launch run at once, each with scratch of its own.
  [[nodiscard]] virtual int64_t workers(const Resolved& resolved) const = 0;

  /// Whether kernels can use the tensor in place, without a staging copy.
  [[nodiscard]] virtual bool can_reach(const Tensor& tensor) const = 0;
  /// Between tensors of the same bytes, each on the host or on the device.
  virtual void copy(const Tensor& to, const Tensor& from) = 0;
  virtual void launch(const plan::Launch& launch, const Resolved& resolved) = 0;
  virtual void call(const plan::HostCall& call, std::span<const Tensor> operands,
                    std::span<const Tensor> results) = 0;

  Memory scratch;
};

[[nodiscard]] std::unique_ptr<Executor> make_host_executor(const Linkage& linkage);
[[nodiscard]] std::unique_ptr<Executor> make_device_executor(const Linkage& linkage);

[[nodiscard]] std::string describe_fault(std::string_view site, int64_t index, int64_t extent);
[[noreturn]] void report_fault(const plan::Launch& launch, int64_t site, int64_t index,
                               int64_t extent);

}  // namespace cinter
