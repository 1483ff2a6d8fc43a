#include "host/sorting.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

namespace cinter {
namespace {

constexpr int64_t kKeys = 8 * Pacer::kSteps;

TEST(Sorting, PassesCheckpointsHoweverTheKeysAreCutIntoRows) {
  struct Case {
    int64_t rows;
    int64_t count;
    int64_t least_passes;  ///< Over the keys.
  };
  for (const auto [rows, count, least_passes] :
       {Case{1, kKeys, 8}, {1, kKeys / 2, 8}, {1, 1, 1}, {kKeys / 4, 4, 2}}) {
    const std::array keys = {Tensor(DType::kF32, {rows, kKeys / rows})};
    const std::array sorted = {Tensor(DType::kF32, {rows, count})};
    const std::span<float> x = keys[0].elements<float>();
    std::iota(x.begin(), x.end(), 0.0F);
    std::ranges::shuffle(x, std::mt19937(rows));
    int64_t checkpoints = 0;
    const Watch watch([&] { ++checkpoints; });
    sort_rows(/*descending=*/false, keys, sorted);
    EXPECT_GE(checkpoints * Pacer::kSteps, least_passes * kKeys) << rows << ", " << count;
    const std::span<float> y = sorted[0].elements<float>();
    for (int64_t i = 0; rows == 1 && i < count; ++i) ASSERT_EQ(y[i], i);
  }
}

}  // namespace
}  // namespace cinter
