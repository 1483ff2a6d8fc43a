#include "base/dim_simplify.h"

#include <random>

#include <gtest/gtest.h>

namespace cinter {
namespace {

TEST(Simplified, JoinsThePartsOfASplitAxis) {
  const Symbol n("n");
  const Symbol k("k");
  EXPECT_EQ(simplified(min(n, 1) + max(n - 1, 0)), Dim(n));
  EXPECT_EQ(simplified(min(n, k) + max(n - k, 0)), Dim(n));
  EXPECT_EQ(simplified(min(n * k, 2) + max(n * k - 2, 0) + k), n * k + k);
  EXPECT_EQ(simplified(max(max(n - 1, 0) - 1, 0)), max(n - 2, 0));
  EXPECT_EQ(simplified(min(min(n, 9) + 1, 5)), min(n, 4) + 1);
}

TEST(Simplified, LeavesWhatHasNoSimplerForm) {
  const Symbol n("n");
  const Symbol k("k");
  for (const Dim& size : {min(n, 512), min(n, 3) + max(k - 3, 0), min(max(n - 2, 0), 7)})
    EXPECT_EQ(simplified(size), size);
}

TEST(Simplified, KeepsTheValueOfRandomFormulas) {
  std::mt19937 random(1);
  const auto between = [&](int lo, int hi) {
    return lo + static_cast<int>(random() % (hi - lo + 1));
  };
  const Symbol n("n");
  const Symbol k("k");
  int shortened = 0;
  for (int i = 0; i < 2000; ++i) {
    const Dim variable = i % 4 == 0 ? n - k : i % 4 == 1 ? floor_div(n, 2) : n;
    const auto draw = [&](const auto& self, int depth) -> Dim {
      if (depth == 0) return variable * between(-3, 3) + between(-9, 9);
      const Dim a = self(self, depth - 1);
      const Dim b = self(self, between(0, depth - 1));
      const int kind = between(0, 2);
      return kind == 0 ? min(a, b) : kind == 1 ? max(a, b) : a + b * between(-2, 2);
    };
    const Dim size = draw(draw, 3);
    const Dim simple = simplified(size);
    shortened += simple != size ? 1 : 0;
    for (int64_t x = 0; x <= 40; ++x) {
      const Bindings at = {{n, x == 40 ? kMaxDim : x}, {k, 17}};
      ASSERT_EQ(evaluate(simple, at), evaluate(size, at)) << to_string(size) << " at " << x;
    }
  }
  EXPECT_GT(shortened, 400);  // So that the test is not an empty one.
}

}  // namespace
}  // namespace cinter
