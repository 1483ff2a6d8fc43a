// Faults are planted in what one of the compiler's passes has made, by a pass that follows it.

#include "check/rewrites.h"

#include <gmock/gmock.h>

#include "check/layers.h"
#include "ops/ops.h"

namespace cinter::check {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;
using testing::noise;

/// A 1x1 convolution and a 3x3 one, whose results are rounded to whole steps.
Program two_layers() {
  Builder b;
  Value x = b.input("x", DType::kF32, {1, 8, 16, 16});
  b.set_source("pointwise");
  x = ops::relu(ops::conv(x, b.constant(noise({64, 8, 1, 1}, 1)), {}, {{}, {}}, 1));
  b.set_source("dense");
  const op::Window window{.size = 3, .low = 1, .high = 1};
  x = ops::conv(x, b.constant(noise({64, 64, 3, 3}, 2)), {}, {window, window}, 1);
  b.set_source("steps");
  b.output("y", ops::floor(x * 1000));
  return b.build();
}

using Change = std::function<Value(const Op& op, const std::vector<Value>& operands)>;

/// With `change` in the place of the op that ends each Winograd convolution.
std::vector<Finding> findings(const Change& change, const Tensor& x) {
  const auto pass = [&](const Program& program) {
    return rewrite(program, [&](const Node& node, Builder&, const std::vector<Value>& operands) {
      return node.as<op::MaskedConvolution>() ? change(node.op, operands) : Value();
    });
  };
  std::vector<Finding> found;
  const RewriteCheck check(two_layers(), {.passes = {{"fault", pass, "winograd"}}},
                           [&](const Finding& finding, const auto&) { found.push_back(finding); });
  check.run({&x, 1}, nullptr);
  return found;
}

Value unchanged(const Op& op, const std::vector<Value>& x) { return x[0].builder().emit(op, x); }

Tensor with_one(float value) {
  Tensor x = noise({1, 8, 16, 16}, 3);
  x.elements<float>()[100] = value;
  return x;
}

auto blames_winograd() {
  return ElementsAre(
      AllOf(Field(&Finding::op, "winograd"), Field(&Finding::nodes, Contains("dense"))));
}

TEST(RewriteCheck, TakesAStepOfRoundingForNoFault) {
  for (const float value : {0.0F, 1e30F, NAN})
    EXPECT_THAT(findings(unchanged, with_one(value)), IsEmpty());
}

TEST(RewriteCheck, CatchesAResultThatIsOffByATenthOfAPercent) {
  const auto scaled = [](const Op& op, const auto& x) { return unchanged(op, x) * 1.001; };
  EXPECT_THAT(findings(scaled, with_one(0)), blames_winograd());
}

TEST(RewriteCheck, CatchesAValueThatSpreadsOverAPatch) {
  const auto never_direct = [](const Op&, const auto& x) { return x[3]; };
  EXPECT_THAT(findings(never_direct, with_one(0)), IsEmpty());
  for (const float value : {1e30F, -1e6F, NAN})
    EXPECT_THAT(findings(never_direct, with_one(value)), blames_winograd()) << value;
}

}  // namespace
}  // namespace cinter::check
