#include "devices/cuda_stream.h"

#include <bit>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cinter::devices::cuda {
namespace {

std::vector<void*> parameters_of(const KernelLaunch& launch) {
  std::vector<void*> parameters;
  for (void* const& buffer : launch.buffers)
    parameters.push_back(const_cast<void*>(static_cast<const void*>(&buffer)));
  for (const int64_t& size : launch.sizes) parameters.push_back(const_cast<int64_t*>(&size));
  return parameters;
}

class CudaEvent : public Event {
 public:
  CudaEvent(const Context& context, Handle stream) : context_(context) {
    Handle event = nullptr;
    CINTER_CALL(cuEventCreate, &event, 0);
    event_ = context.own(event, driver().cuEventDestroy_v2);
    CINTER_CALL(cuEventRecord, event, stream);
  }

  static Handle handle_of(const Event& event) {
    const auto* own = dynamic_cast<const CudaEvent*>(&event);
    if (own == nullptr) fail("the event is not one of CUDA's");
    return own->event_.get();
  }

  void synchronize() override {
    const auto current = context_.enter();
    CINTER_CALL(cuEventSynchronize, event_.get());
  }

  bool is_reached() override {
    const auto current = context_.enter();
    const Status status = driver().cuEventQuery(event_.get());
    if (status != kNotReady) check(status, "cuEventQuery");
    return status == kSuccess;
  }

  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    const auto current = context_.enter();
    float milliseconds = 0;
    CINTER_CALL(cuEventElapsedTime, &milliseconds, handle_of(earlier), event_.get());
    return milliseconds * 1e-3;
  }

 private:
  const Context& context_;
  Owned event_;
};

class CudaStream : public Stream {
 public:
  CudaStream(Resources& resources, std::optional<Handle> theirs)
      : resources_(resources), context_(resources.context), stream_(theirs.value_or(nullptr)) {
    if (theirs) return;
    const auto current = context_.enter();
    CINTER_CALL(cuStreamCreate, &stream_, kFollowsDefaultStream);
    owner_ = context_.own(stream_, driver().cuStreamDestroy_v2);
  }

  ~CudaStream() override {
    if (backlog_) context_.quietly([&] { std::ignore = is_capturing() ? nullptr : record(); });
  }

  void copy(void* to, const void* from, int64_t bytes, CopyDirection direction) override {
    const auto current = add_work();
    const auto target = std::bit_cast<Address>(to);
    const auto source = std::bit_cast<Address>(from);
    if (direction == CopyDirection::kOnDevice)
      return CINTER_CALL(cuMemcpyDtoDAsync_v2, target, source, bytes, stream_);
    if (direction == CopyDirection::kToDevice) {
      CINTER_CALL(cuMemcpyHtoDAsync_v2, target, from, bytes, stream_);
    } else {
      CINTER_CALL(cuMemcpyDtoHAsync_v2, to, source, bytes, stream_);
    }
    // The host's memory may be pinned, and then the copy has not even begun.
    synchronize();
  }

  std::shared_ptr<const void> read_later(const void* from, int64_t bytes) override {
    if (bytes > Heap::kReceiptBytes) return Stream::read_later(from, bytes);
    const auto current = add_work();
    const Owned receipt = resources_.heap.receipt();
    CINTER_CALL(cuMemcpyDtoHAsync_v2, receipt.get(), std::bit_cast<Address>(from), bytes, stream_);
    return receipt;
  }

  void launch(const KernelLaunch& launch) override {
    const auto current = add_work();
    CINTER_CALL(cuLaunchKernel, launch.kernel, launch.blocks, 1, 1, launch.threads, 1, 1, 0,
                stream_, parameters_of(launch).data(), nullptr);
  }

  void launch_graph(Handle graph) {
    const auto current = add_work();
    CINTER_CALL(cuGraphLaunch, graph, stream_);
  }

  void multiply(const GemmCall& call) override {
    if (!resources_.cublas)
      fail("this model was compiled for cuBLASLt: install it, or skip the pass 'call-library'");
    const auto current = add_work();
    resources_.cublas->multiply(call, stream_);
  }

  void convolve(const ConvolutionCall& call) override {
    if (!resources_.cudnn) return Stream::convolve(call);
    const auto current = add_work();
    resources_.cudnn->convolve(call, stream_);
  }

  std::unique_ptr<Event> record() override {
    const auto current = context_.enter();
    if (is_capturing()) fail("a stream that is being captured can't record an event");
    auto event = std::make_unique<CudaEvent>(context_, stream_);
    if (backlog_) resources_.heap.follow(CudaEvent::handle_of(*event));
    backlog_ = nullptr;
    return event;
  }

  void wait(const Event& event) override {
    const auto current = context_.enter();
    // A graph can't depend on work outside it.
    if (is_capturing()) return CINTER_CALL(cuEventSynchronize, CudaEvent::handle_of(event));
    CINTER_CALL(cuStreamWaitEvent, stream_, CudaEvent::handle_of(event), 0);
  }

  void synchronize() override {
    const auto current = context_.enter();
    CINTER_CALL(cuStreamSynchronize, stream_);
    backlog_ = nullptr;
  }

  bool is_capturing() override {
    if (owner_) return false;
    const auto current = context_.enter();
    int status = kNotCapturing;
    CINTER_CALL(cuStreamIsCapturing, stream_, &status);
    return status != kNotCapturing;
  }

  void expose(const void* address) override { resources_.heap.expose(address, !is_capturing()); }

  Work capture(Work work) override;

 private:
  [[nodiscard]] Context::Current add_work() {
    driver().process.expect();
    if (!backlog_) backlog_ = resources_.heap.begin_backlog();
    return context_.enter();
  }

  Resources& resources_;
  const Context& context_;
  Handle stream_;
  Owned owner_;
  std::shared_ptr<Heap::Backlog> backlog_;
};

/// Makes a graph of each unbroken run of kernels, node by node. To capture a stream would take in
/// the libraries' calls too, but would make it an error for any thread to wait for the device.
class GraphBuilder : public Stream {
 public:
  explicit GraphBuilder(const Context& context) : context_(context) {}

  void launch(const KernelLaunch& launch) override {
    if (!graph_) {
      Handle graph = nullptr;
      CINTER_CALL(cuGraphCreate, &graph, 0);
      graph_ = context_.own(graph, driver().cuGraphDestroy);
      last_ = nullptr;
    }
    std::vector<void*> parameters = parameters_of(launch);
    const KernelNode node{launch.kernel,
                          {static_cast<unsigned>(launch.blocks), 1, 1},
                          {static_cast<unsigned>(launch.threads), 1, 1},
                          0,
                          parameters.data()};
    Handle before = last_;
    CINTER_CALL(cuGraphAddKernelNode_v2, &last_, graph_.get(), before ? &before : nullptr,
                before ? 1 : 0, &node);
    // A graph of one node takes longer to launch than its kernel does.
    alone_ = nullptr;
    if (before) return;
    alone_ = [launch, buffers = std::vector(launch.buffers.begin(), launch.buffers.end()),
              sizes = std::vector(launch.sizes.begin(), launch.sizes.end())](Stream& stream) {
      stream.launch({launch.kernel, launch.blocks, launch.threads, buffers, sizes});
    };
  }

  void copy(void* to, const void* from, int64_t bytes, CopyDirection direction) override {
    add([=](Stream& stream) { stream.copy(to, from, bytes, direction); });
  }
  void multiply(const GemmCall& call) override {
    add([=](Stream& stream) { stream.multiply(call); });
  }
  void convolve(const ConvolutionCall& call) override {
    add([=](Stream& stream) { stream.convolve(call); });
  }
  std::unique_ptr<Event> record() override { fail("recorded work can't have events"); }
  void wait(const Event& /*event*/) override { fail("recorded work can't have events"); }
  void synchronize() override { fail("recorded work can't wait"); }

  [[nodiscard]] Work finish() && {
    end_graph();
    return [steps = std::move(steps_)](Stream& stream) {
      for (const Work& step : steps) step(stream);
    };
  }

 private:
  void add(Work step) {
    end_graph();
    steps_.push_back(std::move(step));
  }

  void end_graph() {
    const Owned graph = std::exchange(graph_, nullptr);
    if (!graph) return;
    if (alone_) return steps_.push_back(alone_);
    Handle handle = nullptr;
    CINTER_CALL(cuGraphInstantiateWithFlags, &handle, graph.get(), 0);
    steps_.emplace_back(
        [executable = context_.own(handle, driver().cuGraphExecDestroy)](Stream& s) {
          auto* own = dynamic_cast<CudaStream*>(&s);
          if (own == nullptr) fail("the stream is not one of CUDA's");
          own->launch_graph(executable.get());
        });
  }

  const Context& context_;
  std::vector<Work> steps_;
  Owned graph_;
  Handle last_ = nullptr;
  Work alone_;
};

Stream::Work CudaStream::capture(Work work) {
  const auto current = context_.enter();
  GraphBuilder builder(context_);
  work(builder);
  return std::move(builder).finish();
}

}  // namespace

std::unique_ptr<Stream> make_stream(Resources& resources, std::optional<Handle> theirs) {
  return std::make_unique<CudaStream>(resources, theirs);
}

}  // namespace cinter::devices::cuda
