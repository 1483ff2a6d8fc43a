#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <type_traits>
#include <vector>

#include "devices/cuda_api.h"
#include "devices/mock_cuda/streams.h"

/// Stands in for NVIDIA's libraries, and runs CUDA source on the host. It is strict where they are:
/// work runs as late as it may, memory goes as early as it may and ends in a guard page, streams
/// keep no order that they were not told to, a call needs a current context, and a capture breaks
/// on whatever the driver's manual forbids during one.
///
/// MOCK_CUDA_DRIVER and MOCK_CUDA_CAPABILITY set those versions. With MOCK_CUDA_DRY it only counts:
/// nothing is compiled, copied or run.
namespace cinter::mock {

using namespace devices::cuda;

inline constexpr Status kInvalidValue = 1;
inline constexpr Status kInvalidContext = 201;
inline constexpr Status kLaunchFailed = 719;
inline constexpr Status kCaptureUnsupported = 900;
inline constexpr Status kCaptureInvalidated = 901;

using Work = std::vector<std::function<Status()>>;

struct State {
  struct Capture {
    Work work;
    bool is_broken = false;
  };

  std::recursive_mutex mutex;
  Streams streams;
  std::map<Handle, Capture> captures;  ///< All are in the global mode.
  std::map<std::string, long> calls;
};

[[nodiscard]] State& state();
/// This thread's devices, the current one last. It outlasts the thread's other variables.
struct Contexts {
  std::array<int, 16> devices;
  std::size_t depth;
};
[[nodiscard]] Contexts& contexts();
[[nodiscard]] int& capture_mode();

[[nodiscard]] int setting(const char* name, int otherwise);
[[nodiscard]] bool is_dry();

template <class Body>
Status in_context(Body body) {
  const std::lock_guard lock(state().mutex);
  if (contexts().depth == 0) return kInvalidContext;
  if constexpr (std::is_void_v<decltype(body())>) {
    return body(), kSuccess;
  } else {
    return body();
  }
}

/// Breaks every capture, and fails if there is one.
[[nodiscard]] Status break_captures();

/// For a call that the manual counts as potentially unsafe during a capture.
template <class Body>
Status unsafe(Body body) {
  return in_context([&] {
    const Status status = capture_mode() == kRelaxedCapture ? kSuccess : break_captures();
    return status == kSuccess ? in_context(body) : status;
  });
}

/// Adds `work` to the stream, or to its graph while it is being captured.
[[nodiscard]] Status enqueue(Handle stream, std::function<Status()> work);

/// Counts a call, for `mock_calls`.
void count(const char* function);

}  // namespace cinter::mock

#pragma GCC visibility push(default)
extern "C" {
#define CINTER_DECLARE(name, result, parameters) result name parameters;
using namespace cinter::devices::cuda;  // NOLINT(google-global-names-in-headers)
CINTER_CUDA_DRIVER(CINTER_DECLARE)
CINTER_CUDA_COMPILER(CINTER_DECLARE)
CINTER_CUDA_LIBRARY(CINTER_DECLARE)
CINTER_CUDA_CONVOLUTIONS(CINTER_DECLARE)

// NOLINTBEGIN(readability-identifier-naming): these are for tests that play a caller.
Status cuStreamBeginCapture_v2(Handle stream, int mode);
Status cuStreamEndCapture(Handle stream, Handle* graph);
Status cuCtxGetDevice(int* device);
// NOLINTEND(readability-identifier-naming)

/// How often a function has been called, if it is one that counts. "tf32" and "relu" count such
/// calls of a library, "kernels" those launched in any way, and "bytes" the memory in use.
long mock_calls(const char* function);
}
#pragma GCC visibility pop
