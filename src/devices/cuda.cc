// A GPU through NVIDIA's driver. All work is in its primary context, which PyTorch and every other
// user of the CUDA runtime shares, so their addresses and streams serve here too.

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "devices/cublas.h"
#include "devices/cuda_api.h"
#include "devices/library.h"
#include "devices/nvrtc.h"
#include "devices/open.h"

namespace cinter::devices {
namespace {

using namespace cuda;

struct Driver {
  Library library{{"libcuda.so.1"}, "the target 'cuda' needs NVIDIA's driver"};
  CINTER_CUDA_DRIVER(CINTER_CUDA_IMPORT)
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

void check(Status status, std::string_view what) {
  if (status == kSuccess) return;
  const char* reason = "the device is out of memory";
  if (status != kOutOfMemory && driver().cuGetErrorString(status, &reason) != kSuccess)
    reason = "unknown error";
  throw Error(fmt::format("CUDA: {}: {} failed with status {}", reason, what, status),
              Error::Kind::kResources);
}

#define CINTER_CALL(function, ...) check(driver().function(__VA_ARGS__), #function)

using Owned = std::shared_ptr<void>;

/// It lasts as long as the process.
class Context {
 public:
  explicit Context(int device) { CINTER_CALL(cuDevicePrimaryCtxRetain, &handle_, device); }

  /// Makes this the thread's context while the result lives, and then puts the caller's back.
  [[nodiscard]] auto enter() const {
    CINTER_CALL(cuCtxPushCurrent_v2, handle_);
    const auto leave = [](Handle context) { driver().cuCtxPopCurrent_v2(&context); };
    return std::unique_ptr<void, decltype(leave)>(handle_, leave);
  }

  /// With `after_work`, it is only released once the device is idle. A release can't report
  /// anything. It fails when the context is broken, which the next call says, or at exit.
  [[nodiscard]] Owned own(Handle object, Status (*release)(Handle), bool after_work = false) {
    return {object, [=, this](Handle handle) {
              if (driver().cuCtxPushCurrent_v2(handle_) != kSuccess) return;
              if (after_work) {
                const std::unique_lock lock(captures);
                driver().cuCtxSynchronize();
              }
              release(handle);
              driver().cuCtxPopCurrent_v2(&handle);
            }};
  }

  /// Loading it takes a while, and many models have no use for it.
  const Cublas& cublas() {
    const std::lock_guard lock(mutex_);
    return cublas_ ? *cublas_ : cublas_.emplace();
  }

  /// Waiting for the whole context is an error while any of its streams is being captured.
  std::shared_mutex captures;

 private:
  Handle handle_ = nullptr;
  std::mutex mutex_;
  std::optional<Cublas> cublas_;
};

class CudaModule : public DeviceModule {
 public:
  CudaModule(Context& context, const std::string& image) : context_(context) {
    const auto current = context.enter();
    Handle module = nullptr;
    CINTER_CALL(cuModuleLoadData, &module, image.data());
    module_ = context.own(module, driver().cuModuleUnload, /*after_work=*/true);
  }

  void* kernel(const std::string& name) override {
    const auto current = context_.enter();
    Handle function = nullptr;
    CINTER_CALL(cuModuleGetFunction, &function, module_.get(), name.c_str());
    return function;
  }

 private:
  Context& context_;
  Owned module_;
};

class CudaEvent : public Event {
 public:
  CudaEvent(Context& context, Handle stream) : context_(context) {
    const auto current = context.enter();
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
  Context& context_;
  Owned event_;
};

class CudaStream : public Stream {
 public:
  CudaStream(Context& context, Handle theirs) : context_(context), stream_(theirs) {}
  CudaStream(Context& context, unsigned flags) : context_(context) {
    const auto current = context.enter();
    CINTER_CALL(cuStreamCreate, &stream_, flags);
    owner_ = context.own(stream_, driver().cuStreamDestroy_v2);
  }

  void copy(void* to, const void* from, int64_t bytes, CopyDirection direction) override {
    const auto current = context_.enter();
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

  void launch(const KernelLaunch& launch) override {
    std::vector<void*> parameters;
    for (void* const& buffer : launch.buffers)
      parameters.push_back(const_cast<void*>(static_cast<const void*>(&buffer)));
    for (const int64_t& size : launch.sizes) parameters.push_back(const_cast<int64_t*>(&size));
    const auto current = context_.enter();
    CINTER_CALL(cuLaunchKernel, launch.kernel, launch.blocks, 1, 1, launch.threads, 1, 1, 0,
                stream_, parameters.data(), nullptr);
  }

  void multiply(const GemmCall& call) override {
    const auto current = context_.enter();
    context_.cublas().multiply(call, stream_);
  }

  std::unique_ptr<Event> record() override {
    return std::make_unique<CudaEvent>(context_, stream_);
  }

  void wait(const Event& event) override {
    const auto current = context_.enter();
    CINTER_CALL(cuStreamWaitEvent, stream_, CudaEvent::handle_of(event), 0);
  }

  void synchronize() override {
    const auto current = context_.enter();
    CINTER_CALL(cuStreamSynchronize, stream_);
  }

  Work capture(Work work) override {
    const auto current = context_.enter();
    const Owned graph = graph_of(work);
    Handle handle = nullptr;
    CINTER_CALL(cuGraphInstantiateWithFlags, &handle, graph.get(), 0);
    return [executable = context_.own(handle, driver().cuGraphExecDestroy)](Stream& stream) {
      const auto* own = dynamic_cast<CudaStream*>(&stream);
      if (own == nullptr) fail("the stream is not one of CUDA's");
      const auto current = own->context_.enter();
      CINTER_CALL(cuGraphLaunch, executable.get(), own->stream_);
    };
  }

 private:
  Owned graph_of(const Work& work) {
    // While a stream that follows the default one is captured, nobody may use the default one.
    CudaStream recorder(context_, kIgnoresDefaultStream);
    const std::shared_lock lock(context_.captures);
    CINTER_CALL(cuStreamBeginCapture_v2, recorder.stream_, kRelaxedCapture);
    std::exception_ptr error;
    try {
      work(recorder);
    } catch (...) {
      error = std::current_exception();
    }
    Handle handle = nullptr;
    const Status status = driver().cuStreamEndCapture(recorder.stream_, &handle);
    Owned graph = handle ? context_.own(handle, driver().cuGraphDestroy) : nullptr;
    if (error) std::rethrow_exception(error);
    check(status, "cuStreamEndCapture");
    return graph;
  }

  Context& context_;
  Handle stream_ = nullptr;
  Owned owner_;
};

class CudaDevice : public Device {
 public:
  explicit CudaDevice(int device) : context_(device), info_(typical_device("cuda").value()) {
    const auto attribute = [&](int which) {
      int value = 0;
      CINTER_CALL(cuDeviceGetAttribute, &value, which, device);
      return value;
    };
    std::array<char, 256> name{};
    CINTER_CALL(cuDeviceGetName, name.data(), name.size() - 1, device);
    info_.name = name.data();
    info_.processors = attribute(kProcessorCount);
    capability_ = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor);
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  std::shared_ptr<void> allocate(int64_t bytes) override {
    const auto current = context_.enter();
    Address address = 0;
    check(driver().cuMemAlloc_v2(&address, std::max(bytes, kAlignment)),
          fmt::format("allocating {} bytes", bytes));
    const auto release = [](Handle block) {
      return driver().cuMemFree_v2(std::bit_cast<Address>(block));
    };
    return context_.own(std::bit_cast<Handle>(address), release, /*after_work=*/true);
  }

  /// It follows the default stream, where most callers have just made their inputs.
  std::unique_ptr<Stream> new_stream() override {
    return std::make_unique<CudaStream>(context_, kFollowsDefaultStream);
  }

  std::unique_ptr<Stream> adopt_stream(void* native) override {
    return std::make_unique<CudaStream>(context_, native);
  }

  void synchronize() override {
    const auto current = context_.enter();
    const std::unique_lock lock(context_.captures);
    check(driver().cuCtxSynchronize(), "cuCtxSynchronize");
  }

  std::unique_ptr<DeviceModule> load(std::string_view source) override {
    return std::make_unique<CudaModule>(context_, compile(source, capability_));
  }

 private:
  Context context_;
  DeviceInfo info_;
  int capability_ = 0;
};

}  // namespace

std::shared_ptr<Device> open_cuda(int number) {
  int count = 0;
  if (const Status status = driver().cuInit(0); status != kNoDevice) {
    check(status, "cuInit");
    CINTER_CALL(cuDeviceGetCount, &count);
  }
  if (number >= count) {
    throw Error(fmt::format("there is no CUDA device {}: the driver offers {}", number, count),
                Error::Kind::kResources);
  }
  int device = 0;
  CINTER_CALL(cuDeviceGet, &device, number);
  return std::make_shared<CudaDevice>(device);
}

}  // namespace cinter::devices
