#include "runtime/recycler.h"

#include <algorithm>
#include <utility>

#include "base/memory.h"

namespace cinter {
namespace {

/// A caller's large arrays start at a page's edge. If an output did too, a CPU that compares only
/// the low bits of addresses could make each load wait for the store of the row before.
std::shared_ptr<void> staggered(std::int64_t bytes) {
  constexpr std::int64_t kHalfAPage = 2048;
  return allocate(bytes, kHalfAPage);
}

}  // namespace

std::shared_ptr<void> Recycler::allocate(std::int64_t bytes) {
  constexpr std::int64_t kWorthKeeping = 16 << 10;
  if (bytes < kWorthKeeping && !device_) return cinter::allocate(bytes);
  Block block = take(bytes);
  void* data = block.memory.get();
  return {data, [home = weak_from_this(), block = std::move(block)](void* /*data*/) mutable {
            if (const auto recycler = home.lock()) recycler->give_back(std::move(block));
          }};
}

void Recycler::clear() {
  const std::lock_guard lock(mutex_);
  free_.clear();
}

Recycler::Block Recycler::take(std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto fits = std::ranges::find_if(
      free_, [&](const Block& block) { return bytes <= block.bytes && block.bytes <= 2 * bytes; });
  if (fits == free_.end()) return {device_ ? device_->allocate(bytes) : staggered(bytes), bytes};
  Block block = std::move(*fits);
  free_.erase(fits);
  return block;
}

void Recycler::give_back(Block block) {
  const std::lock_guard lock(mutex_);
  free_.push_front(std::move(block));
  if (free_.size() > capacity_) free_.pop_back();
}

}  // namespace cinter
