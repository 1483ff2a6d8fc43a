#include <algorithm>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "base/kernel_abi.h"
#include "base/memory.h"
#include "base/watch.h"
#include "runtime/executor.h"
#include "runtime/thread_pool.h"

namespace cinter {
namespace {

class HostExecutor : public Executor {
 public:
  explicit HostExecutor(const Linkage& linkage) : linkage_(linkage) {}

  void begin(Stream* stream) override {
    if (stream != nullptr) fail("a stream is for a model on a device, and this one is on the CPU");
  }
  void end(bool /*wait*/) override {}

  [[nodiscard]] bool can_reach(const Tensor& /*tensor*/) const override { return true; }

  void copy(const Tensor& to, const Tensor& from) override {
    std::copy_n(from.data(), to.bytes(), to.data());
  }

  void launch(const plan::Launch& launch, const Resolved& resolved) override {
    // Handing work to another thread costs about as much as this many vector instructions.
    constexpr int64_t kWorthSharing = 4096;
    const int64_t grain =
        std::max<int64_t>(resolved.tasks * kWorthSharing / std::max<int64_t>(resolved.work, 1), 1);
    struct {
      KernelFunction kernel;
      const Resolved& resolved;
      std::byte* scratch;
      int64_t first = 0;
      std::mutex mutex = {};
      std::optional<KernelCall> fault = {};
    } job{
        reinterpret_cast<KernelFunction>(linkage_.kernels[launch.kernel]), resolved,
        scratch.resize(std::max(scratch.used, resolved.scratch_bytes * linkage_.threads), nullptr)};
    const TaskRange run = [&job](int64_t begin, int64_t end, int thread) {
      KernelCall call{job.resolved.arguments.data(), job.first + begin, job.first + end,
                      job.scratch + thread * job.resolved.scratch_bytes};
      job.kernel(&call);
      if (call.fault_site < 0) return;
      // The last fault of the last range is the same however tasks were shared out.
      const std::lock_guard lock(job.mutex);
      if (!job.fault || job.fault->end < call.end) job.fault = call;
    };

    // A long kernel runs in parts of some tens of milliseconds, so that it can be stopped.
    const int64_t parts = (resolved.work >> 28) / linkage_.threads + 1;
    const int64_t part = std::max<int64_t>(resolved.tasks / parts + 1, 8 * linkage_.threads);
    for (; job.first < resolved.tasks; job.first += part) {
      if (job.first > 0) checkpoint();
      parallel_for(linkage_.threads, std::min(part, resolved.tasks - job.first), grain, run);
    }
    if (const auto& f = job.fault)
      report_fault(launch, f->fault_site, f->fault_index, f->fault_extent);
  }

  void call(const plan::HostCall& call, std::span<const Tensor> operands,
            std::span<const Tensor> results) override {
    linkage_.host_functions.at (&call)(operands, results);
  }

 private:
  const Linkage& linkage_;
};

}  // namespace

std::unique_ptr<Executor> make_host_executor(const Linkage& linkage) {
  return std::make_unique<HostExecutor>(linkage);
}

std::byte* Memory::resize(int64_t bytes, Device* device) {
  if (bytes > capacity) {
    *this = {};
    block = device ? device->allocate(bytes) : allocate(bytes);
    capacity = bytes;
  }
  used = bytes;
  return static_cast<std::byte*>(block.get());
}

void report_fault(const plan::Launch& launch, int64_t site, int64_t index, int64_t extent) {
  fail("{}: index {} is out of range for an axis of size {}", launch.fault_sites.at(site), index,
       extent);
}

}  // namespace cinter
