#include <array>
#include <bit>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <dlfcn.h>
#include <sys/mman.h>

#include "devices/mock_cuda/block.h"
#include "devices/mock_cuda/queue.h"
#include "devices/mock_cuda/streams.h"

namespace cinter::mock {
namespace {

using Work = std::vector<std::function<Status()>>;

constexpr Status kInvalidContext = 201;
constexpr Status kLaunchFailed = 719;
constexpr Status kCaptureUnsupported = 900;
constexpr std::size_t kPage = 4096;
constexpr std::size_t kMostParameters = 512;

struct State {
  std::recursive_mutex mutex;
  Streams streams;
  std::map<Handle, Work> captures;
  std::map<Address, std::size_t> blocks;
  std::map<Handle, int> parameter_counts;
  std::map<std::string, long> calls;
};

State& state() {
  static auto* const the = new State;
  return *the;
}

thread_local int contexts = 0;

template <class Body>
Status in_context(Body body) {
  const std::lock_guard lock(state().mutex);
  if (contexts == 0) return kInvalidContext;
  if constexpr (std::is_void_v<decltype(body())>) {
    return body(), kSuccess;
  } else {
    return body();
  }
}

Status run(const Work& work) {
  for (const auto& step : work) {
    if (const Status status = step(); status != kSuccess) return status;
  }
  return kSuccess;
}

Status finish(Handle stream) {
  return in_context([&] {
    if (state().captures.contains(stream)) return kCaptureUnsupported;
    return Streams::finish(state().streams.add(stream, nullptr));
  });
}

Status copy(void* to, const void* from, std::size_t bytes, Handle stream) {
  if (to == nullptr || from == nullptr) return kInvalidValue;
  return enqueue(stream, [=] { return std::memcpy(to, from, bytes), kSuccess; });
}

/// Every parameter of a kernel is one word, and a function ignores words past its own.
template <std::size_t... kPlaces>
void call(Handle kernel, const std::array<Address, kMostParameters>& words,
          std::index_sequence<kPlaces...> /*places*/) {
  reinterpret_cast<void (*)(decltype(kPlaces)...)>(kernel)(words[kPlaces]...);
}

struct MockEvent {
  Streams::Point point;
  std::shared_ptr<float> time = std::make_shared<float>();  ///< 0 until it is reached.
};

MockEvent& event_of(Handle event) { return *static_cast<MockEvent*>(event); }

std::size_t rounded(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

Status enqueue(Handle stream, std::function<Status()> work) {
  return in_context([&] {
    if (state().captures.contains(stream)) {
      state().captures[stream].push_back(std::move(work));
    } else {
      state().streams.add(stream, std::move(work));
    }
  });
}

void count(const char* function) {
  const std::lock_guard lock(state().mutex);
  ++state().calls[function];
}

}  // namespace cinter::mock

using namespace cinter::mock;

// NOLINTBEGIN(readability-named-parameter)

long mock_calls(const char* function) {
  const std::lock_guard lock(state().mutex);
  return state().calls[function];
}

Status cuInit(unsigned) { return kSuccess; }
Status cuGetErrorString(Status, const char** text) { return *text = "a mock's error", kSuccess; }
Status cuDeviceGetCount(int* count) { return *count = 1, kSuccess; }
Status cuDeviceGet(int* device, int number) { return *device = number, kSuccess; }
Status cuDeviceGetName(char* name, int size, int) {
  return std::strncpy(name, "Mock GPU", size), kSuccess;
}
Status cuDeviceGetAttribute(int* value, int which, int) {
  const std::map<int, int> values = {
      {kProcessorCount, 2}, {kCapabilityMajor, 9}, {kCapabilityMinor, 0}};
  return values.contains(which) ? (*value = values.at(which), kSuccess) : kInvalidValue;
}

Status cuDevicePrimaryCtxRetain(Handle* context, int) { return *context = &state(), kSuccess; }
Status cuCtxPushCurrent_v2(Handle) { return ++contexts, kSuccess; }
Status cuCtxPopCurrent_v2(Handle*) {
  return in_context([] { --contexts; });
}
Status cuCtxSynchronize() {
  count(__func__);
  return in_context(
      [] { return state().captures.empty() ? state().streams.finish_all() : kCaptureUnsupported; });
}

Status cuMemAlloc_v2(Address* address, std::size_t bytes) {
  constexpr std::size_t kCapacity = std::size_t{4} << 30U;
  count(__func__);
  return in_context([&] {
    if (bytes == 0 || bytes > kCapacity) return bytes == 0 ? kInvalidValue : kOutOfMemory;
    const std::size_t span = rounded(bytes, kPage);
    auto* start = static_cast<char*>(
        mmap(nullptr, span + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::memset(start, 0xff, span);
    mprotect(start + span, kPage, PROT_NONE);
    *address = std::bit_cast<Address>(start + span - rounded(bytes, 64));
    state().blocks[*address] = span + kPage;
    return kSuccess;
  });
}
Status cuMemFree_v2(Address address) {
  return in_context([&] {
    munmap(std::bit_cast<void*>(address / kPage * kPage), state().blocks.extract(address).mapped());
  });
}
Status cuMemcpyDtoDAsync_v2(Address to, Address from, std::size_t bytes, Handle stream) {
  count(__func__);
  return copy(std::bit_cast<void*>(to), std::bit_cast<void*>(from), bytes, stream);
}
Status cuMemcpyDtoHAsync_v2(void* to, Address from, std::size_t bytes, Handle stream) {
  count(__func__);
  return copy(to, std::bit_cast<void*>(from), bytes, stream);
}
Status cuMemcpyHtoDAsync_v2(Address to, const void* from, std::size_t bytes, Handle stream) {
  count(__func__);
  return copy(std::bit_cast<void*>(to), from, bytes, stream);
}

Status cuStreamCreate(Handle* stream, unsigned flags) {
  return in_context([&] { *stream = state().streams.create(flags); });
}
Status cuStreamDestroy_v2(Handle) {
  return in_context([] {});
}
Status cuStreamSynchronize(Handle stream) { return count(__func__), finish(stream); }
Status cuStreamWaitEvent(Handle stream, Handle event, unsigned) {
  return in_context([&] { state().streams.add(stream, nullptr, event_of(event).point); });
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
    const auto stamp = [time = event_of(event).time] { return *time = ++now, kSuccess; };
    event_of(event).point = state().streams.add(stream, stamp);
  });
}
Status cuEventQuery(Handle event) {
  return in_context([&] { return *event_of(event).time > 0 ? kSuccess : kNotReady; });
}
Status cuEventSynchronize(Handle event) {
  return in_context([&] { return Streams::finish(event_of(event).point); });
}
Status cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return in_context([&] { *milliseconds = *event_of(end).time - *event_of(start).time; });
}

Status cuStreamBeginCapture_v2(Handle stream, int) {
  return in_context([&] { state().captures[stream] = {}; });
}
Status cuStreamEndCapture(Handle stream, Handle* graph) {
  return in_context([&] { *graph = new Work(state().captures.extract(stream).mapped()); });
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
  return enqueue(stream, [work = *static_cast<Work*>(executable)] { return run(work); });
}

// The mock compiler's image is the path of a shared library.
Status cuModuleLoadData(Handle* module, const void* image) {
  return in_context([&] {
    *module = dlopen(static_cast<const char*>(image), RTLD_NOW);
    std::remove(static_cast<const char*>(image));
    return *module ? kSuccess : kInvalidValue;
  });
}
Status cuModuleUnload(Handle module) {
  return in_context([&] { dlclose(module); });
}
Status cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  return in_context([&] {
    *function = dlsym(module, name);
    if (*function == nullptr) return kInvalidValue;
    state().parameter_counts[*function] =
        *static_cast<int*>(dlsym(module, (std::string("parameters_of_") + name).c_str()));
    return kSuccess;
  });
}

Status cuLaunchKernel(Handle kernel, unsigned blocks, unsigned, unsigned, unsigned threads,
                      unsigned, unsigned, unsigned, Handle stream, void** parameters, void**) {
  count(__func__);
  if (blocks == 0 || threads == 0 || threads > 1024) return kInvalidValue;
  return in_context([&] {
    std::array<Address, kMostParameters> words{};
    for (int i = 0; i < state().parameter_counts.at(kernel); ++i)
      std::memcpy(&words.at(i), parameters[i], sizeof(Address));
    return enqueue(stream, [=] {
      const auto thread = [&] { call(kernel, words, std::make_index_sequence<kMostParameters>()); };
      return run_grid(blocks, threads, thread) ? kSuccess : kLaunchFailed;
    });
  });
}

// NOLINTEND(readability-named-parameter)
