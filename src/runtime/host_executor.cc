#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "base/kernel_abi.h"
#include "base/watch.h"
#include "runtime/executor.h"
#include "runtime/jobs.h"
#include "runtime/thread_pool.h"

namespace cinter {
namespace {

/// One launch of a kernel on the CPU's threads, which a deadline or a cancellation can stop.
///
/// The caller runs a `checkpoint` after each millisecond or so of its tasks. Where a single task
/// takes longer, as a reduction to a scalar may, another thread runs the kernel while the caller
/// polls. Either way, a flag tells the other threads and the kernel's own long loops to stop.
class KernelRun {
 public:
  KernelRun(KernelFunction kernel, const Resolved& resolved, std::byte* scratch)
      : kernel_(kernel), resolved_(resolved), scratch_(scratch) {}

  /// Gives the call that met an index out of range, if any did.
  std::optional<KernelCall> on(int threads) {
    // Starting a thread costs under a hundredth of such a task.
    constexpr int64_t kLongTask = 1 << 24;
    if (resolved_.work >= kLongTask && resolved_.work / kLongTask >= resolved_.tasks) {
      supervise(1, stop_, [&] { share_out(threads); });
    } else {
      share_out(threads);
    }
    if (interruption_) std::rethrow_exception(interruption_);
    return fault_;
  }

 private:
  /// How many tasks make up about this many vector instructions.
  [[nodiscard]] int64_t tasks_in(int64_t work) const {
    return std::max<int64_t>(resolved_.tasks * work / std::max<int64_t>(resolved_.work, 1), 1);
  }

  void share_out(int threads) {
    // Handing work to another thread costs about as much as this many vector instructions.
    // With a sixteenth of it, an add of 32K floats took 1.7 times as long. With 16 times, one of
    // 128K took 2.3 times.
    constexpr int64_t kWorthSharing = 4096;
    constexpr int64_t kBetweenCheckpoints = 1 << 22;
    piece_ = resolved_.work > kBetweenCheckpoints ? tasks_in(kBetweenCheckpoints) : 0;
    parallel_for(threads, resolved_.tasks, tasks_in(kWorthSharing),
                 [this](int64_t begin, int64_t end, int thread) {
                   if (piece_ == 0) return run(begin, end, thread);
                   for (; begin < end && !stop_; begin += piece_) {
                     run(begin, std::min(begin + piece_, end), thread);
                     if (thread == 0) pass_checkpoint();
                   }
                 });
  }

  void run(int64_t begin, int64_t end, int thread) {
    KernelCall call{.arguments = resolved_.arguments.data(),
                    .begin = begin,
                    .end = end,
                    .scratch = scratch_ + thread * resolved_.scratch_bytes,
                    .stop = &stop_};
    kernel_(&call);
    if (call.fault_site < 0) return;
    // The last fault of the last range is the same however tasks were shared out.
    const std::lock_guard lock(mutex_);
    if (!fault_ || fault_->end < call.end) fault_ = call;
  }

  void pass_checkpoint() try { checkpoint(); } catch (...) {
    interruption_ = std::current_exception();
    stop_ = true;
  }

  KernelFunction kernel_;
  const Resolved& resolved_;
  std::byte* scratch_;
  int64_t piece_ = 0;  ///< The tasks between two checkpoints, or 0 if the kernel needs none.
  std::atomic<bool> stop_ = false;
  std::exception_ptr interruption_;
  std::mutex mutex_;
  std::optional<KernelCall> fault_;
};

class HostExecutor : public Executor {
 public:
  explicit HostExecutor(const Linkage& linkage) : linkage_(linkage) {}

  void begin(Stream* stream) override {
    if (stream != nullptr) fail("a stream is for a model on a device, and this one is on the CPU");
  }
  void end(bool /*wait*/) override {}

  [[nodiscard]] int64_t workers(const Resolved& /*resolved*/) const override {
    return linkage_.threads;
  }

  [[nodiscard]] bool can_reach(const Tensor& /*tensor*/) const override { return true; }

  void copy(const Tensor& to, const Tensor& from) override {
    // Large enough for the C library to use non-temporal stores.
    constexpr int64_t kPiece = 64 << 20;
    for (int64_t start = 0; start < to.bytes(); start += kPiece) {
      if (start > 0) checkpoint();
      std::copy_n(from.data() + start, std::min(kPiece, to.bytes() - start), to.data() + start);
    }
  }

  void launch(const plan::Launch& launch, const Resolved& resolved) override {
    KernelRun run(
        reinterpret_cast<KernelFunction>(linkage_.kernels[launch.kernel]), resolved,
        scratch.resize(std::max(scratch.used, resolved.scratch_bytes * linkage_.threads), nullptr));
    if (const std::optional<KernelCall> f = run.on(linkage_.threads))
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

std::string describe_fault(std::string_view site, int64_t index, int64_t extent) {
  return fmt::format("{}: index {} is out of range for an axis of size {}", site, index, extent);
}

void report_fault(const plan::Launch& launch, int64_t site, int64_t index, int64_t extent) {
  fail("{}", describe_fault(launch.fault_sites.at(site), index, extent));
}

}  // namespace cinter
