#include <gtest/gtest.h>

#include "driver/differential.h"

namespace cinter {
namespace {

constexpr unsigned kSeedsInShard = 100;

class RandomPrograms : public ::testing::TestWithParam<unsigned> {};

TEST_P(RandomPrograms, EqualTheInterpreter) {
  for (unsigned seed = GetParam(); seed < GetParam() + kSeedsInShard; ++seed) {
    EXPECT_EQ(testing::try_seed(seed, {}).value_or(""), "");
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomPrograms,
                         ::testing::Range(0U, 4 * kSeedsInShard, kSeedsInShard));

/// Two have a tiny step that lacks the rows of a product, and reads one that has them. In the
/// third, a tile reads a step twice, and one of the reads lies wholly past its end. The fourth
/// reduces an empty axis and a long one.
TEST(RareRandomPrograms, EqualTheInterpreter) {
  for (const unsigned seed : {717, 1241, 1677, 3941})
    EXPECT_EQ(testing::try_seed(seed, {}).value_or(""), "");
}

TEST(RandomProgramsInGivenGroups, EqualTheInterpreter) {
  for (unsigned seed = 0; seed < kSeedsInShard; ++seed) {
    EXPECT_EQ(testing::try_seed(seed, {}, "given").value_or(""), "");
  }
}

TEST(RandomProgramsOpByOp, EqualTheInterpreter) {
  for (unsigned seed = 0; seed < kSeedsInShard / 2; ++seed) {
    EXPECT_EQ(testing::try_seed(seed, {}, "none").value_or(""), "");
  }
}

/// Fewer, since each one waits for the system's compiler.
TEST(RandomProgramsInC, EqualTheInterpreter) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    EXPECT_EQ(testing::try_seed(seed, {.target = "c"}).value_or(""), "");
  }
}

TEST(RandomProgramsThatFail, AreShrunk) {
  const auto subtract_instead = [](const Program& program) {
    return rewrite(program, [](const Node& node, Builder&, const std::vector<Value>& operands) {
      return node.op == Op(op::Elementwise{ScalarOp::kAdd}) ? operands[0] - operands[1] : Value();
    });
  };
  int failures = 0;
  for (unsigned seed = 1; seed < 200 && failures < 2; seed += 2) {
    // Shrinking compiles a program about twice for each of its ops.
    if (testing::RandomProgram(seed).program().nodes.size() > 50) continue;
    const auto problem = testing::try_seed(seed, {.passes = {{"wrong", subtract_instead}}});
    if (!problem) continue;
    ++failures;
    EXPECT_EQ(parse(problem->substr(problem->find('\n'))).nodes.size(), 1) << *problem;
  }
  EXPECT_EQ(failures, 2);
}

class RandomProgramsOnAGpu : public ::testing::TestWithParam<const char*> {};

TEST_P(RandomProgramsOnAGpu, EqualTheInterpreter) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    EXPECT_EQ(testing::try_seed(seed, {.target = GetParam()}, seed < 40 ? "automatic" : "given")
                  .value_or(""),
              "");
  }
}

/// Each has a product of no terms, whose operand is computed in the same kernel.
TEST_P(RandomProgramsOnAGpu, RareOnesToo) {
  for (const unsigned seed : {273, 571})
    EXPECT_EQ(testing::try_seed(seed, {.target = GetParam()}).value_or(""), "");
}

INSTANTIATE_TEST_SUITE_P(Targets, RandomProgramsOnAGpu, ::testing::Values("cuda", "opencl"));

}  // namespace
}  // namespace cinter
