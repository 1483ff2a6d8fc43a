// Runs a plan's launches on a GPU. Commands are queued until the host needs a result, or the run
// ends. When the same list of commands, addresses included, occurs a second time, it is recorded
// (as a CUDA graph, on CUDA) and from then on replayed. So a model that is run repeatedly on the
// same buffers pays for one replay, not for each launch. On a stream that its owner is capturing,
// commands are only issued, and nothing may wait.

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
#include "host/library_call.h"
#include "runtime/device_faults.h"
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

using Commands = std::vector<std::variant<LaunchCommand, CopyCommand, GemmCall, ConvolutionCall>>;

void issue(const Commands& commands, Stream& stream) {
  for (const auto& command : commands) {
    match(
        command,
        [&](const LaunchCommand& c) {
          stream.launch({c.kernel, c.blocks, c.threads, c.buffers, c.sizes});
        },
        [&](const CopyCommand& c) { stream.copy(c.to, c.from, c.bytes, CopyDirection::kOnDevice); },
        [&](const GemmCall& c) { stream.multiply(c); },
        [&](const ConvolutionCall& c) { stream.convolve(c); });
  }
}

class DeviceExecutor : public Executor {
 public:
  explicit DeviceExecutor(const Linkage& linkage)
      : linkage_(linkage), device_(*linkage.device), own_stream_(device_.new_stream()) {}

  /// A failed run may leave work in its stream, on memory that is about to be reused.
  ~DeviceExecutor() override {
    try {
      if (stream_ != nullptr && !is_captured_) stream_->synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a broken device does no more work.
    }
  }

  void begin(Stream* stream) override {
    Outcome::deliver_unread();
    is_captured_ = stream && stream->is_capturing();
    stream_ = stream ? stream : own_stream_.get();
    // The arena may still be in use, on another stream.
    if (unfinished_) stream_->wait(*unfinished_);
    if (is_captured_) faults_ = nullptr;
  }

  void end(bool wait) override {
    flush();
    unfinished_ = nullptr;
    if (wait || stream_ == own_stream_.get()) {
      expect_no_capture();
      stream_->synchronize();
      deliver_outcome();
    } else if (is_captured_) {
      linkage_.captured->keep(std::exchange(scratch, {}).block);
      linkage_.captured->keep(std::move(faults_));
      causes_.clear();
    } else {
      unfinished_ = stream_->record();
      const std::shared_ptr<Outcome> outcome = take_outcome(unfinished_);
      linkage_.hazards->record(uses_, unfinished_, outcome);
      if (outcome) Outcome::keep_until_read(outcome);
    }
    stream_ = nullptr;
    uses_.clear();
    linkage_.hazards->retire();
  }

  void acquire(const Tensor& tensor, Hazards::Access access) override {
    if (!tensor.device()) return;
    if (access == Hazards::Access::kRead) {
      std::ranges::remove_copy_if(linkage_.hazards->outcomes_of(bytes_of(tensor)),
                                  std::back_inserter(causes_), &Outcome::is_announced);
    }
    linkage_.hazards->await(*stream_, uses_.emplace_back(Hazards::Use{bytes_of(tensor), access}));
  }

  [[nodiscard]] bool is_captured() const override { return is_captured_; }

  /// A block runs one task after another, so scratch is only needed for those that run at once.
  [[nodiscard]] int64_t workers(const Resolved& resolved) const override {
    constexpr int64_t kBlocksInProcessor = 2;
    return std::min(resolved.tasks, resolved.scratch_bytes == 0
                                        ? kMaxDim
                                        : kBlocksInProcessor * device_.info().processors);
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
    const CopyDirection direction = to.device() ? CopyDirection::kToDevice : CopyDirection::kToHost;
    expect_no_capture();
    stream_->copy(to.data(), from.data(), to.bytes(), direction);
    if (!to.device()) deliver_outcome();
  }

  void launch(const plan::Launch& launch, const Resolved& resolved) override {
    if (resolved.tasks == 0) return;
    const int64_t blocks = workers(resolved);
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
    if (const std::optional<LibraryCall> library = LibraryCall::named(call.name))
      return call_library(*library, operands, results[0]);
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
  struct Recording {
    Commands commands;
    Stream::Work replay;  ///< Absent until the commands come a second time.
  };

  void call_library(const LibraryCall& call, std::span<const Tensor> operands, const Tensor& y) {
    if (y.size() == 0) return;
    const Tensor& a = operands[0];
    const Tensor& b = operands[1];
    const Epilogue epilogue{operands.size() > 2 ? operands[2].data() : nullptr, call.relu,
                            y.dtype()};
    const auto workspace = [&](int64_t bytes) {
      MemoryBudget::charge(std::max<int64_t>(bytes - scratch.used, 0));
      return reserve_scratch(bytes);
    };
    if (call.convolves) {
      const auto sizes = [](const Tensor& x) {
        return ConvolutionCall::Sizes{x.shape()[0], x.shape()[1], x.shape()[2], x.shape()[3]};
      };
      ConvolutionCall command{a.dtype(), sizes(a), sizes(b), sizes(y), call.strides, call.padding,
                              a.data(),  b.data(), y.data(), epilogue, linkage_.tf32};
      command.workspace = workspace(device_.workspace_bytes(command));
      pending_.emplace_back(command);
      return;
    }
    // What cuBLAS recommends.
    const int64_t bytes = int64_t{device_.info().capability >= 90 ? 32 : 4} << 20;
    pending_.emplace_back(GemmCall{a.dtype(), y.shape().end()[-2], y.shape().back(),
                                   a.shape().back(), a.data(), b.data(), y.data(), linkage_.tf32,
                                   workspace(bytes), bytes, y.rank() == 3 ? y.shape()[0] : 1,
                                   call.is_b_transposed, epilogue});
  }

  void* reserve_scratch(int64_t bytes) {
    if (bytes > scratch.capacity) {
      flush();
      if (is_captured_) linkage_.captured->keep(scratch.block);
    }
    return scratch.resize(std::max(scratch.used, bytes), &device_);
  }

  void* fault_slot(const plan::Launch& launch) {
    if (!faults_) faults_ = std::make_unique<FaultSlots>(device_, *own_stream_, is_captured_);
    if (faults_->is_full()) flush();
    return faults_->slot_for(launch);
  }

  void flush() {
    if (pending_.size() > 1 && !is_captured_) {
      replay_or_issue(std::exchange(pending_, {}));
    } else {
      issue(std::exchange(pending_, {}), *stream_);
    }
    if (faults_) faults_->collect(*stream_);
  }

  void expect_no_capture() const {
    if (!is_captured_) return;
    fail(
        "a stream that is being captured can't wait for the host: every tensor must be on the "
        "device, and the model may have no branch, loop, sort, custom call or size from data");
  }

  /// For when the host has just waited for the stream.
  void deliver_outcome() {
    if (const std::shared_ptr<Outcome> outcome = take_outcome(nullptr)) outcome->deliver();
  }

  /// Of the work since the last one. It is null where nothing can have gone wrong.
  std::shared_ptr<Outcome> take_outcome(std::shared_ptr<Event> end) {
    FaultSlots::Report report = faults_ ? faults_->take_report() : nullptr;
    if (!report && causes_.empty()) return nullptr;
    if (!report) report = [] { return std::nullopt; };
    return std::make_shared<Outcome>(std::move(end), std::move(report), std::exchange(causes_, {}));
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
  bool is_captured_ = false;
  std::unique_ptr<FaultSlots> faults_;
  std::vector<std::shared_ptr<Outcome>> causes_;  ///< Those of the runs that made its inputs.
};

}  // namespace

std::unique_ptr<Executor> make_device_executor(const Linkage& linkage) {
  return std::make_unique<DeviceExecutor>(linkage);
}

}  // namespace cinter
