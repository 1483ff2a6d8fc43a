#include "runtime/recycler.h"

#include <cstdint>
#include <cstring>
#include <memory>

#include <gtest/gtest.h>

#include "base/memory.h"

namespace cinter {
namespace {

constexpr std::int64_t kLarge = 4 << 20;

TEST(Recycler, HandsAFreedBlockOutAgainButNeverOneInUse) {
  const auto recycler = std::make_shared<Recycler>(2, nullptr);
  std::shared_ptr<void> first = recycler->allocate(kLarge);
  const void* const place = first.get();
  const std::shared_ptr<void> second = recycler->allocate(kLarge);
  EXPECT_NE(second.get(), place);
  first.reset();
  EXPECT_EQ(recycler->allocate(kLarge - kAlignment).get(), place);
}

TEST(Recycler, StartsALargeBlockAlignedButAwayFromAPagesEdge) {
  const std::shared_ptr<void> block = std::make_shared<Recycler>(2, nullptr)->allocate(kLarge);
  std::memset(block.get(), 1, kLarge);
  const auto address = reinterpret_cast<std::uintptr_t>(block.get());
  EXPECT_EQ(address % kAlignment, 0);
  EXPECT_NE(address % 4096, 0);
}

}  // namespace
}  // namespace cinter
