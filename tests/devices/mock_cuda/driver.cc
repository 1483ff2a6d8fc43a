// The driver's devices, streams, events, graphs and modules.

#include <array>
#include <bit>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include <dlfcn.h>

#include "devices/mock_cuda/block.h"
#include "devices/mock_cuda/queue.h"

namespace cinter::mock {
namespace {

constexpr std::size_t kMostParameters = 512;

std::map<Handle, int>& parameter_counts() {
  static auto* const counts = new std::map<Handle, int>;
  return *counts;
}

Status run(const Work& work) {
  for (const auto& step : work) {
    if (const Status status = step(); status != kSuccess) return status;
  }
  return kSuccess;
}

/// Every parameter of a kernel is one word, and a function ignores words past its own.
template <std::size_t... kPlaces>
void call(Handle kernel, const std::array<Address, kMostParameters>& words,
          std::index_sequence<kPlaces...> /*places*/) {
  reinterpret_cast<void (*)(decltype(kPlaces)...)>(kernel)(words[kPlaces]...);
}

/// Null for sizes that no launch may have.
std::function<Status()> launch_of(const KernelNode& node) {
  if (node.grid[0] == 0 || node.block[0] == 0 || node.block[0] > 1024) return nullptr;
  std::array<Address, kMostParameters> words{};
  for (int i = 0; i < parameter_counts()[node.function]; ++i)
    std::memcpy(&words.at(i), node.parameters[i], sizeof(Address));
  return [=] {
    const auto thread = [&] {
      call(node.function, words, std::make_index_sequence<kMostParameters>());
    };
    return run_grid(node.grid[0], node.block[0], thread) ? kSuccess : kLaunchFailed;
  };
}

struct MockEvent {
  Streams::Point point;  ///< Null if it was recorded during a capture.
  std::shared_ptr<float> time = std::make_shared<float>();
};

MockEvent& event_of(Handle event) { return *static_cast<MockEvent*>(event); }

bool is_captured(Handle stream) { return state().captures.contains(stream); }

}  // namespace
}  // namespace cinter::mock

using namespace cinter::mock;

// NOLINTBEGIN(readability-named-parameter)

Status cuInit(unsigned) { return kSuccess; }
Status cuDriverGetVersion(int* version) {
  return *version = setting("MOCK_CUDA_DRIVER", 13000), kSuccess;
}
Status cuGetErrorString(Status, const char** text) { return *text = "a mock's error", kSuccess; }
Status cuDeviceGetCount(int* count) { return *count = 2, kSuccess; }
Status cuDeviceGet(int* device, int number) { return *device = number, kSuccess; }
Status cuDeviceGetName(char* name, int size, int) {
  return std::strncpy(name, "Mock GPU", size), kSuccess;
}
Status cuDeviceGetAttribute(int* value, int which, int) {
  const int capability = setting("MOCK_CUDA_CAPABILITY", 90);
  const std::map<int, int> values = {{kProcessorCount, is_dry() ? 132 : 2},
                                     {kCapabilityMajor, capability / 10},
                                     {kCapabilityMinor, capability % 10},
                                     {kHasMemoryPools, capability >= 60}};
  return values.contains(which) ? (*value = values.at(which), kSuccess) : kInvalidValue;
}

// A context's handle is twice its device's number, plus 1. Null stands for device 0 too.
Status cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return *context = std::bit_cast<Handle>(2L * device + 1), kSuccess;
}
Status cuCtxPushCurrent_v2(Handle context) {
  contexts().devices.at(contexts().depth++) = static_cast<int>(std::bit_cast<long>(context) / 2);
  return kSuccess;
}
Status cuCtxPopCurrent_v2(Handle*) {
  return in_context([] { --contexts().depth; });
}
Status cuCtxGetDevice(int* device) {
  return in_context([&] { *device = contexts().devices.at(contexts().depth - 1); });
}
Status cuCtxSynchronize() {
  count(__func__);
  return in_context([] {
    return break_captures() == kSuccess ? state().streams.finish_all() : kCaptureUnsupported;
  });
}

Status cuStreamCreate(Handle* stream, unsigned flags) {
  return in_context([&] { *stream = state().streams.create(flags); });
}
Status cuStreamDestroy_v2(Handle) {
  return in_context([] {});
}
Status cuStreamSynchronize(Handle stream) {
  count(__func__);
  return unsafe([&] {
    return is_captured(stream) ? break_captures()
                               : Streams::finish(state().streams.add(stream, nullptr));
  });
}
// Work inside a capture and work outside it can't depend on each other.
Status cuStreamWaitEvent(Handle stream, Handle event, unsigned) {
  return in_context([&] {
    if (is_captured(stream) != (event_of(event).point == nullptr)) return break_captures();
    if (!is_captured(stream)) state().streams.add(stream, nullptr, event_of(event).point);
    return kSuccess;
  });
}

// An event holds the time, and each takes a millisecond.
Status cuEventCreate(Handle* event, unsigned) {
  return in_context([&] { *event = new MockEvent; });
}
Status cuEventDestroy_v2(Handle event) {
  return in_context([&] { delete &event_of(event); });
}
Status cuEventRecord(Handle event, Handle stream) {
  static float now = 0;
  return in_context([&] {
    if (is_captured(stream)) return;
    const auto stamp = [time = event_of(event).time] { return *time = ++now, kSuccess; };
    (event_of(event).point = state().streams.add(stream, stamp))->takes_no_time = true;
  });
}
Status cuEventQuery(Handle event) {
  return unsafe([&] {
    if (!event_of(event).point) return break_captures();
    return Streams::finish_if_idle(event_of(event).point) ? kSuccess : kNotReady;
  });
}
Status cuEventSynchronize(Handle event) {
  count(__func__);
  return unsafe([&] {
    return event_of(event).point ? Streams::finish(event_of(event).point) : break_captures();
  });
}
Status cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return in_context([&] { *milliseconds = *event_of(end).time - *event_of(start).time; });
}

Status cuThreadExchangeStreamCaptureMode(int* mode) {
  return std::swap(*mode, capture_mode()), kSuccess;
}
Status cuStreamIsCapturing(Handle stream, int* status) {
  return in_context([&] { *status = is_captured(stream) ? 1 : kNotCapturing; });
}
Status cuStreamBeginCapture_v2(Handle stream, int) {
  count(__func__);
  return in_context([&] { state().captures[stream] = {}; });
}
Status cuStreamEndCapture(Handle stream, Handle* graph) {
  return in_context([&] {
    const State::Capture capture = state().captures.extract(stream).mapped();
    *graph = capture.is_broken ? nullptr : new Work(capture.work);
    return capture.is_broken ? kCaptureInvalidated : kSuccess;
  });
}
Status cuGraphCreate(Handle* graph, unsigned) {
  return in_context([&] { *graph = new Work; });
}
// A node's handle is its count. One that does not follow the last runs first.
Status cuGraphAddKernelNode_v2(Handle* node, Handle graph, const Handle* after, std::size_t count,
                               const KernelNode* parameters) {
  return in_context([&] {
    Work& work = *static_cast<Work*>(graph);
    const std::function<Status()> launch = launch_of(*parameters);
    const bool is_last = count == 1 && std::bit_cast<std::size_t>(*after) == work.size();
    work.insert(is_last ? work.end() : work.begin(), launch);
    *node = std::bit_cast<Handle>(work.size());
    return launch ? kSuccess : kInvalidValue;
  });
}
Status cuGraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long) {
  return in_context([&] { *executable = new Work(*static_cast<Work*>(graph)); });
}
Status cuGraphDestroy(Handle graph) {
  return in_context([&] { delete static_cast<Work*>(graph); });
}
Status cuGraphExecDestroy(Handle executable) { return cuGraphDestroy(executable); }
Status cuGraphLaunch(Handle executable, Handle stream) {
  count(__func__);
  return in_context([&] {
    if (is_captured(stream)) return break_captures();
    const Work& work = *static_cast<Work*>(executable);
    state().calls["kernels"] += std::ssize(work);
    return enqueue(stream, [work] { return run(work); });
  });
}

// The mock compiler's image is the path of a shared library.
Status cuModuleLoadData(Handle* module, const void* image) {
  return unsafe([&] {
    if (is_dry()) return *module = &state(), kSuccess;
    *module = dlopen(static_cast<const char*>(image), RTLD_NOW);
    std::remove(static_cast<const char*>(image));
    return *module ? kSuccess : kInvalidValue;
  });
}
Status cuModuleUnload(Handle module) {
  return unsafe([&] { return is_dry() ? kSuccess : dlclose(module); });
}
Status cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  return in_context([&] {
    *function = is_dry() ? module : dlsym(module, name);
    if (is_dry() || *function == nullptr) return is_dry() ? kSuccess : kInvalidValue;
    parameter_counts()[*function] =
        *static_cast<int*>(dlsym(module, (std::string("parameters_of_") + name).c_str()));
    return kSuccess;
  });
}

Status cuLaunchKernel(Handle kernel, unsigned blocks, unsigned, unsigned, unsigned threads,
                      unsigned, unsigned, unsigned, Handle stream, void** parameters, void**) {
  count(__func__);
  count("kernels");
  return in_context([&] {
    const auto launch = launch_of({kernel, {blocks, 1, 1}, {threads, 1, 1}, 0, parameters});
    return launch ? enqueue(stream, launch) : kInvalidValue;
  });
}

// NOLINTEND(readability-named-parameter)
