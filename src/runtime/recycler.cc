#include "runtime/recycler.h"

#include <algorithm>
#include <utility>

#include "base/memory.h"
#include "runtime/reusable_memory.h"

namespace cinter {
namespace {

/// Avoids 4K aliasing. A caller's large arrays start at a page boundary. If an output did too, a
/// CPU that compares only the low bits of addresses could make each load wait for the previous
/// row's store.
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
  while (!free_.empty()) drop_oldest();
}

void Recycler::age() {
  // Most runs then take no lock.
  constexpr std::int64_t kRunsBetweenSweeps = 8;
  const std::int64_t now = ++runs_;
  if (now % kRunsBetweenSweeps != 0) return;
  const std::lock_guard lock(mutex_);
  while (!free_.empty() && now - free_.back().idle_since > kIdleRuns) drop_oldest();
}

Recycler::Block Recycler::take(std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto waste = [&](const Block& x) { return x.bytes < bytes ? INT64_MAX : x.bytes - bytes; };
  if (const auto best = std::ranges::min_element(free_, {}, waste);
      best != free_.end() && waste(*best) <= bytes) {
    Block block = std::move(*best);
    free_.erase(best);
    return block;
  }
  // The sizes have changed, as they do with each batch of a training job. A new block replaces the
  // oldest ones, so that the total stays near the most that was ever in use.
  constexpr std::int64_t kSlack = 64 << 20;
  std::int64_t idle = 0;
  for (const Block& block : free_) idle += block.bytes;
  for (const std::int64_t goal = std::max(idle - bytes, kSlack); idle > goal; drop_oldest())
    idle -= free_.back().bytes;
  return {device_ ? device_->allocate(bytes) : staggered(bytes), bytes};
}

void Recycler::give_back(Block block) {
  const std::lock_guard lock(mutex_);
  block.idle_since = runs_;
  free_.push_front(std::move(block));
  if (free_.size() > capacity_) drop_oldest();
}

void Recycler::drop_oldest() {
  // The C library would keep the pages, in holes too small for the larger blocks that follow.
  if (!device_) release_pages(free_.back().memory.get(), free_.back().bytes);
  free_.pop_back();
}

}  // namespace cinter
