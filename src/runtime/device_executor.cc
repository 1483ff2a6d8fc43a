// Runs a plan's launches on a GPU. Commands are queued until the host needs a result, or the run
// ends. When the same list of commands, addresses included, occurs a second time, it is captured
// (as a CUDA graph, on CUDA) and from then on replayed. So a model that is run repeatedly on the
// same buffers pays for one replay, not for each launch.

#include <algorithm>
#include <array>
#include <bit>
#include <list>
#include <utility>
#include <variant>

#include "base/error.h"
#include "base/memory_budget.h"
#include "base/overloaded.h"
#include "base/tensor.h"
#include "host/registry.h"
#include "runtime/executor.h"

namespace cinter {
namespace {

struct LaunchCommand {
  void* kernel;
  int64_t blocks;
  int threads;
  std::vector<void*> buffers;
  std::vector<int64_t> sizes;

  bool operator==(const LaunchCommand&) const = default;
};

struct CopyCommand {
  void* to;
  const void* from;
  int64_t bytes;

  bool operator==(const CopyCommand&) const = default;
};

using Commands = std::vector<std::variant<LaunchCommand, CopyCommand, GemmCall>>;

void issue(const Commands& commands, Stream& stream) {
  for (const auto& command : commands) {
    match(
        command,
        [&](const LaunchCommand& c) {
          stream.launch({c.kernel, c.blocks, c.threads, c.buffers, c.sizes});
        },
        [&](const CopyCommand& c) { stream.copy(c.to, c.from, c.bytes, CopyDirection::kOnDevice); },
        [&](const GemmCall& c) { stream.multiply(c); });
  }
}

/// Where a kernel reports its first index out of range. Zeros stand for none.
struct Fault {
  std::int32_t site_plus_one;
  int64_t index;
  int64_t extent;
  int64_t padding;
};

class DeviceExecutor : public Executor {
 public:
  explicit DeviceExecutor(const Linkage& linkage)
      : linkage_(linkage), device_(*linkage.device), own_stream_(device_.new_stream()) {}

  /// A failed run may leave work in its stream, on memory that is about to be reused.
  ~DeviceExecutor() override {
    try {
      if (stream_ != nullptr) stream_->synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a broken device does no more work.
    }
  }

  void begin(Stream* stream) override {
    stream_ = stream ? stream : own_stream_.get();
    // The arena may still be in use, on another stream.
    if (unfinished_) stream_->wait(*unfinished_);
  }

  void end(bool wait) override {
    flush();
    unfinished_ = nullptr;
    if (wait || stream_ == own_stream_.get()) {
      stream_->synchronize();
    } else {
      unfinished_ = stream_->record();
      linkage_.hazards->record(uses_, unfinished_);
    }
    stream_ = nullptr;
    uses_.clear();
    linkage_.hazards->retire();
  }

  void acquire(const Tensor& tensor, Hazards::Access access) override {
    if (!tensor.device()) return;
    linkage_.hazards->await(*stream_, uses_.emplace_back(Hazards::Use{bytes_of(tensor), access}));
  }

  [[nodiscard]] bool can_reach(const Tensor& tensor) const override {
    constexpr std::uintptr_t kWidestAccess = 16;
    return tensor.device() && reinterpret_cast<std::uintptr_t>(tensor.data()) % kWidestAccess == 0;
  }

  void copy(const Tensor& to, const Tensor& from) override {
    if (to.bytes() == 0) return;
    if (to.device() && from.device()) {
      pending_.emplace_back(CopyCommand{to.data(), from.data(), to.bytes()});
      return;
    }
    flush();
    stream_->copy(to.data(), from.data(), to.bytes(),
                  to.device() ? CopyDirection::kToDevice : CopyDirection::kToHost);
  }

  void launch(const plan::Launch& launch, const Resolved& resolved) override {
    if (resolved.tasks == 0) return;
    // A block runs one task after another, so scratch is only needed for those that run at once.
    constexpr int64_t kBlocksInProcessor = 4;
    const int64_t most =
        resolved.scratch_bytes == 0 ? kMaxDim : kBlocksInProcessor * device_.info().processors;
    const int64_t blocks = std::min(resolved.tasks, most);

    const auto sizes = resolved.arguments.begin() + std::ssize(launch.buffers);
    LaunchCommand command{linkage_.kernels[launch.kernel],
                          blocks,
                          launch.threads,
                          {},
                          {sizes, resolved.arguments.end()}};
    for (auto address = resolved.arguments.begin(); address != sizes; ++address)
      command.buffers.push_back(std::bit_cast<void*>(*address));
    command.buffers.push_back(reserve_scratch(blocks * resolved.scratch_bytes));
    command.buffers.push_back(launch.fault_sites.empty() ? nullptr : fault_slot(launch));
    pending_.emplace_back(std::move(command));
  }

  void call(const plan::HostCall& call, std::span<const Tensor> operands,
            std::span<const Tensor> results) override {
    if (call.name == kLibraryGemm) return multiply(operands[0], operands[1], results[0]);
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    for (const auto tensors : {operands, results}) {
      for (const Tensor& tensor : tensors) MemoryBudget::charge(tensor.bytes());
    }
    for (const Tensor& operand : operands)
      copy(inputs.emplace_back(operand.dtype(), operand.shape()), operand);
    for (const Tensor& result : results) outputs.emplace_back(result.dtype(), result.shape());
    linkage_.host_functions.at (&call)(inputs, outputs);
    for (std::size_t i = 0; i < results.size(); ++i) copy(results[i], outputs[i]);
  }

 private:
  static constexpr std::size_t kFaultSlots = 64;

  struct Recording {
    Commands commands;
    Stream::Work replay;  ///< Absent until the commands come a second time.
  };

  void multiply(const Tensor& a, const Tensor& b, const Tensor& c) {
    if (c.size() == 0) return;
    // What cuBLAS recommends for Hopper.
    constexpr int64_t kWorkspaceBytes = 32 << 20;
    void* workspace = reserve_scratch(kWorkspaceBytes);
    pending_.emplace_back(GemmCall{a.dtype(), a.shape()[0], b.shape()[1], a.shape()[1], a.data(),
                                   b.data(), c.data(), linkage_.tf32, workspace, kWorkspaceBytes});
  }

  void* reserve_scratch(int64_t bytes) {
    if (bytes > scratch.capacity) flush();
    return scratch.resize(std::max(scratch.used, bytes), &device_);
  }

  void* fault_slot(const plan::Launch& launch) {
    if (watched_.size() == kFaultSlots) flush();
    if (!faults_) {
      const std::array<Fault, kFaultSlots> none{};
      faults_ = device_.allocate(sizeof none);
      stream_->copy(faults_.get(), none.data(), sizeof none, CopyDirection::kToDevice);
    }
    watched_.push_back(&launch);
    return static_cast<Fault*>(faults_.get()) + watched_.size() - 1;
  }

  void flush() {
    if (pending_.size() > 1) {
      replay_or_issue(std::exchange(pending_, {}));
    } else {
      issue(std::exchange(pending_, {}), *stream_);
    }
    if (watched_.empty()) return;
    std::vector<Fault> faults(watched_.size());
    stream_->copy(faults.data(), faults_.get(), std::ssize(faults) * int64_t{sizeof(Fault)},
                  CopyDirection::kToHost);
    for (std::size_t i = 0; i < faults.size(); ++i) {
      const Fault& f = faults[i];
      if (f.site_plus_one != 0) report_fault(*watched_[i], f.site_plus_one - 1, f.index, f.extent);
    }
    watched_.clear();
  }

  void replay_or_issue(Commands commands) {
    constexpr std::size_t kMaxRecordings = 16;
    const auto known = std::ranges::find(recordings_, commands, &Recording::commands);
    if (known == recordings_.end()) {
      issue(commands, *stream_);
      recordings_.push_front({std::move(commands), nullptr});
      if (recordings_.size() > kMaxRecordings) recordings_.pop_back();
      return;
    }
    if (!known->replay) {
      known->replay = own_stream_->capture([&own = known->commands](Stream& s) { issue(own, s); });
    }
    known->replay(*stream_);
    recordings_.splice(recordings_.begin(), recordings_, known);
  }

  const Linkage& linkage_;
  Device& device_;
  std::unique_ptr<Stream> own_stream_;
  Stream* stream_ = nullptr;  ///< From `begin` to `end`.
  std::shared_ptr<Event> unfinished_;
  std::vector<Hazards::Use> uses_;
  Commands pending_;
  std::list<Recording> recordings_;  ///< The latest first.
  std::shared_ptr<void> faults_;
  std::vector<const plan::Launch*> watched_;  ///< The pending launch of each fault slot.
};

}  // namespace

std::unique_ptr<Executor> make_device_executor(const Linkage& linkage) {
  return std::make_unique<DeviceExecutor>(linkage);
}

}  // namespace cinter
