#pragma once

#include <cstdint>
#include <optional>
#include <random>

namespace cinter {

/// While it lives, this thread's fresh random keys follow from `seed`, which the first draw sets if
/// it is empty. So a run that starts again draws the same numbers. With new ones, the outcomes that
/// need no second start would come up too often.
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

/// A fresh random key.
[[nodiscard]] std::uint64_t draw_entropy();

}  // namespace cinter
