#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "cinter/device.h"

namespace cinter {

/// Hands out memory for outputs, and keeps a few freed blocks for the next run. The C library
/// would return large ones to the system, and each run would then pay for its page faults again.
class Recycler : public std::enable_shared_from_this<Recycler> {
 public:
  /// Without a device, it is host memory.
  Recycler(std::size_t capacity, std::shared_ptr<Device> device)
      : capacity_(capacity), device_(std::move(device)) {}

  /// The block may outlive the recycler.
  [[nodiscard]] std::shared_ptr<void> allocate(std::int64_t bytes);
  /// Frees the blocks that it keeps.
  void clear();
  /// Counts a run, and frees the blocks that have long been idle.
  void age();

 private:
  struct Block {
    std::shared_ptr<void> memory;
    std::int64_t bytes = 0;
    std::int64_t idle_since = 0;  ///< The count of runs when it was given back.
  };

  Block take(std::int64_t bytes);
  void give_back(Block block);
  /// Needs the lock.
  void drop_oldest();

  std::size_t capacity_;
  std::shared_ptr<Device> device_;
  std::atomic<std::int64_t> runs_ = 0;
  std::mutex mutex_;
  std::deque<Block> free_;  ///< The newest, which is warmest in the cache, comes first.
};

}  // namespace cinter
