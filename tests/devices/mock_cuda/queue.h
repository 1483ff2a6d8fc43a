#pragma once

#include <functional>

#include "devices/cuda_api.h"

/// Stands in for NVIDIA's libraries, and runs CUDA source on the host. It is strict where they are:
/// work runs as late as it may, streams keep no order that they were not told to, a call needs a
/// current context, and memory ends in a guard page.
namespace cinter::mock {

using namespace devices::cuda;

inline constexpr Status kInvalidValue = 1;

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

/// How often a function has been called, if it is one that counts. "tf32" counts such products.
long mock_calls(const char* function);
}
#pragma GCC visibility pop
