#include "runtime/reusable_memory.h"

#include <algorithm>

#include "base/memory.h"

namespace cinter {
namespace {

constexpr std::int64_t kLarge = 1 << 20;

/// A large block's pages go back to the system with it, whichever thread's heap it came from.
std::shared_ptr<void> allocate_on_host(std::int64_t bytes) {
  std::shared_ptr<void> block = allocate(bytes);
  if (bytes < kLarge) return block;
  return {block.get(), [block, bytes](void* data) { release_pages(data, bytes); }};
}

}  // namespace

std::byte* Memory::resize(std::int64_t bytes, Device* device) {
  if (bytes > capacity) {
    // Over-allocate, so that inputs that get longer in each run seldom fault in new pages.
    const bool has_spare = !device && capacity >= kLarge;
    const std::int64_t wanted = has_spare ? std::max(bytes, capacity + capacity / 8) : bytes;
    *this = {};
    block = device ? device->allocate(wanted) : allocate_on_host(wanted);
    capacity = wanted;
  }
  used = bytes;
  return static_cast<std::byte*>(block.get());
}

bool Memory::age() {
  constexpr std::int64_t kWorthFreeing = 256 << 10;
  idle_runs = capacity > 2 * used + kWorthFreeing ? idle_runs + 1 : 0;
  if (idle_runs < kIdleRuns) return false;
  *this = {};
  return true;
}

}  // namespace cinter
