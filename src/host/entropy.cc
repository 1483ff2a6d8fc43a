#include "host/entropy.h"

#include <atomic>
#include <utility>

namespace cinter {
namespace {

thread_local EntropyReplay* innermost = nullptr;

std::atomic<bool> is_seeded = false;
std::atomic<std::uint64_t> next_seed = 0;

std::uint64_t fresh_key() {
  if (is_seeded) return std::mt19937_64(next_seed++)();
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

}  // namespace

EntropyReplay::EntropyReplay(std::optional<std::uint64_t>& seed)
    : seed_(seed), outer_(std::exchange(innermost, this)) {}

EntropyReplay::~EntropyReplay() { innermost = outer_; }

void seed_entropy(std::uint64_t seed) {
  next_seed = std::mt19937_64(seed)();
  is_seeded = true;
}

std::uint64_t draw_entropy() {
  EntropyReplay* replay = innermost;
  if (replay == nullptr) return fresh_key();
  if (!replay->seed_) replay->seed_ = fresh_key();
  if (!replay->keys_) replay->keys_.emplace(*replay->seed_);
  return (*replay->keys_)();
}

}  // namespace cinter
