#pragma once

#include <string_view>

#include "cinter/device.h"

namespace cinter::source_backend {

/// All that differs between C, CUDA and OpenCL, but for how a kernel is entered.
struct Dialect {
  std::string_view header;  ///< The top of a file.
  std::string_view helper;  ///< What a helper function starts with.

  // The rest is empty for C.
  std::string_view kernel = {};  ///< What a kernel starts with, where `{}` is its count of threads.
  std::string_view global = {};  ///< Qualifies a pointer to the device's memory.
  std::string_view shared = {};  ///< Qualifies a pointer to a block's.
  std::string_view declare_shared = {};
  std::string_view block = {};   ///< The number of this block.
  std::string_view blocks = {};  ///< How many there are.
  std::string_view thread = {};  ///< The number of this thread in it.
  std::string_view barrier = {};
  std::string_view exchange = {};  ///< Compares and swaps an int32, atomically.
  /// A buffer comes as a memory object and an offset, and math functions take either float type.
  bool is_opencl = false;
  bool has_ptx = false;

  [[nodiscard]] bool is_gpu() const { return !kernel.empty(); }
};

[[nodiscard]] const Dialect& c_dialect();
[[nodiscard]] Dialect gpu_dialect(const DeviceInfo& device);

/// `KernelCall` in C. It is guarded, so that a source file and any headers can meet.
[[nodiscard]] std::string_view c_abi();

}  // namespace cinter::source_backend
