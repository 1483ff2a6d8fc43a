#include "runtime/weight_pool.h"

#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/hash.h"
#include "base/memory.h"
#include "base/tensor.h"

namespace cinter {
namespace {

/// The size, and a hash of a few samples. It only selects candidates, so that a weight with no
/// duplicate costs no full pass over its bytes.
using Key = std::pair<std::int64_t, std::uint64_t>;

Key key_of(const Tensor& tensor) {
  constexpr std::size_t kSamples = 16;
  constexpr std::size_t kSampleBytes = 64;
  const std::span<const std::byte> bytes = bytes_of(tensor);
  std::uint64_t hash = 0;
  for (std::size_t i = 0; i < kSamples; ++i)
    hash = hash_bytes(bytes.subspan(i * (bytes.size() / kSamples), kSampleBytes), hash);
  return {tensor.bytes(), hash};
}

struct WeightPool {
  std::mutex mutex;
  std::multimap<Key, std::weak_ptr<void>> weights;
};

}  // namespace

Tensor pooled(const Tensor& prepared) {
  // A smaller one would free few whole pages.
  constexpr std::int64_t kWorthSharing = 64 << 10;
  if (prepared.bytes() < kWorthSharing) return prepared;

  static WeightPool pool;
  const Key key = key_of(prepared);
  const std::lock_guard lock(pool.mutex);
  std::erase_if(pool.weights, [](const auto& entry) { return entry.second.expired(); });
  for (auto [entry, end] = pool.weights.equal_range(key); entry != end; ++entry) {
    std::shared_ptr<void> twin = entry->second.lock();
    if (!twin || std::memcmp(twin.get(), prepared.data(), prepared.bytes()) != 0) continue;
    release_pages(prepared.data(), prepared.bytes());
    return {prepared.dtype(), prepared.shape(), std::move(twin)};
  }
  // The pool's weak pointer keeps the deleter alive, so the deleter itself must release the block.
  std::shared_ptr<void> own(prepared.data(), [held = prepared](void* /*data*/) mutable {
    release_pages(held.data(), held.bytes());
    held = {};
  });
  pool.weights.emplace(key, own);
  return {prepared.dtype(), prepared.shape(), std::move(own)};
}

}  // namespace cinter
