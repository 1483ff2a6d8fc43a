#include <cmath>
#include <limits>
#include <numbers>
#include <ostream>
#include <vector>

#include <gtest/gtest.h>

#include "loop/math_accuracy.h"

namespace cinter::accuracy {

/// Names the tests.
std::ostream& operator<<(std::ostream& out, const Function& function) {
  return out << info(function.op).name;
}

namespace {

using Limits = std::numeric_limits<float>;

/// The floats around each place where a function changes its method, or is hard to get right.
std::vector<float> awkward_inputs() {
  std::vector<float> centres = {0, Limits::min(), Limits::max(), std::sqrt(0.5F)};
  centres.insert(centres.end(), {0.41421356F, 1, 3.92F, 10, 20, 64, 71, 87.33F, 88, 88.72284F, 89});
  centres.insert(centres.end(), {103.97208F, 104.5, 0x1p20, 0x1p22, 0x1p31, 0x1p60, 0x1p64, 1e30F});
  for (int k = 1; k < 1'000'000; k += 1 + k / 50) {
    centres.push_back(static_cast<float>(k * std::numbers::pi / 2));
  }
  std::vector<float> inputs = {Limits::infinity(), Limits::quiet_NaN()};
  for (const float centre : centres) {
    float below = centre;
    float above = centre;
    for (int step = 0; step < 20; ++step) {
      inputs.insert(inputs.end(), {below, above});
      below = std::nextafter(below, 0.0F);
      above = std::nextafter(above, Limits::infinity());
    }
  }
  return inputs;
}

class Math : public testing::TestWithParam<Function> {};

TEST_P(Math, SampledInputsAreWithinTheBound) {
  const Worst worst = sweep(GetParam(), 1021);
  EXPECT_LE(worst.ulps, kMaxUlps) << "at " << worst.input;
}

TEST_P(Math, AwkwardInputsAreWithinTheBound) {
  Worst worst;
  measure(GetParam(), Kernel(GetParam().op), awkward_inputs(), worst);
  EXPECT_LE(worst.ulps, kMaxUlps) << "at " << worst.input;
}

TEST_P(Math, AResultDoesNotDependOnTheOtherLanes) {
  std::vector<float> inputs;
  for (const float x : awkward_inputs()) inputs.insert(inputs.end(), {x, -x, 0.3F});
  const std::vector<float> together = Kernel(GetParam().op)(inputs);
  const std::vector<float> alone = Kernel(GetParam().op, 1)(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    ASSERT_EQ(ulps(together[i], alone[i]), 0) << "at " << inputs[i];
  }
}

/// Masks and identities rely on such values as exp(0), exp(-inf) and erf(-inf) being exact.
TEST_P(Math, ZerosAndInfinitiesGiveExactResults) {
  const std::vector<float> inputs = {0.0F, -0.0F, Limits::infinity(), -Limits::infinity()};
  const std::vector<float> results = Kernel(GetParam().op)(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto nearest = static_cast<float>(GetParam().exact(inputs[i]));
    EXPECT_EQ(ulps(results[i], nearest), 0) << "at " << inputs[i];
  }
}

INSTANTIATE_TEST_SUITE_P(Inline, Math, testing::ValuesIn(kFunctions));

TEST(Ulps, CountStepsAndRejectWrongSpecialValues) {
  EXPECT_EQ(ulps(1 + 3 * Limits::epsilon(), 1), 3);
  EXPECT_EQ(ulps(0, 2.0 * Limits::denorm_min()), 2);
  EXPECT_EQ(ulps(0, -0.0), kInfinity);
  EXPECT_EQ(ulps(Limits::max(), 1e39), kInfinity);
  EXPECT_EQ(ulps(Limits::quiet_NaN(), 1), kInfinity);
}

}  // namespace
}  // namespace cinter::accuracy
