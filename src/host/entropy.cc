#include "host/entropy.h"

#include <utility>

namespace cinter {
namespace {

thread_local EntropyReplay* innermost = nullptr;

std::uint64_t from_the_system() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

}  // namespace

EntropyReplay::EntropyReplay(std::optional<std::uint64_t>& seed)
    : seed_(seed), outer_(std::exchange(innermost, this)) {}

EntropyReplay::~EntropyReplay() { innermost = outer_; }

std::uint64_t draw_entropy() {
  EntropyReplay* replay = innermost;
  if (replay == nullptr) return from_the_system();
  if (!replay->seed_) replay->seed_ = from_the_system();
  if (!replay->keys_) replay->keys_.emplace(*replay->seed_);
  return (*replay->keys_)();
}

}  // namespace cinter
