#pragma once

#include <atomic>
#include <cstdint>

namespace cinter {

inline constexpr std::atomic<bool> kNeverStop = false;

/// All that a kernel is given. A kernel holds no address of the process, so the same code runs from
/// the JIT and from a library on disk.
struct KernelCall {
  /// Eight bytes each: the address of every buffer, then the value of every size.
  const std::int64_t* arguments = nullptr;
  /// The tasks to run are [begin, end). Different tasks may run at once.
  std::int64_t begin = 0;
  std::int64_t end = 0;
  /// Aligned memory that no other running call shares.
  void* scratch = nullptr;

  /// Set by a kernel that meets an index out of range. It then goes on with index 0.
  std::int64_t fault_site = -1;
  std::int64_t fault_index = 0;
  std::int64_t fault_extent = 0;

  /// Long loops poll this. Once it is set, the kernel returns with its results unfinished.
  const std::atomic<bool>* stop = &kNeverStop;
};

using KernelFunction = void (*)(KernelCall*);

}  // namespace cinter
