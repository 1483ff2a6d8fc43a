#pragma once

#include <cstdint>
#include <optional>
#include <random>

namespace cinter {

/// While it lives, this thread's fresh random keys are derived from `seed`, which the first draw
/// sets if it is empty. So a run that is retried draws the same numbers. New numbers would bias the
/// results towards outcomes that need no retry.
class EntropyReplay {
 public:
  explicit EntropyReplay(std::optional<std::uint64_t>& seed);
  EntropyReplay(const EntropyReplay&) = delete;
  EntropyReplay& operator=(const EntropyReplay&) = delete;
  ~EntropyReplay();

 private:
  friend std::uint64_t draw_entropy();

  std::optional<std::uint64_t>& seed_;
  std::optional<std::mt19937_64> keys_;
  EntropyReplay* outer_;
};

/// From now on, the fresh keys of the whole process follow from `seed`.
void seed_entropy(std::uint64_t seed);

/// A fresh random key.
[[nodiscard]] std::uint64_t draw_entropy();

}  // namespace cinter
