// float32 on a matrix unit for bf16, held against the FMA kernel and against float64.

#include <cfloat>
#include <cmath>
#include <random>

#include <gmock/gmock.h>

#include "driver/amx_model.h"
#include "driver/differential.h"
#include "driver/native.h"
#include "ops/ops.h"

namespace cinter {
namespace {

using enum DType;

Tensor gaussian(const std::vector<int64_t>& shape, float scale = 1) {
  Tensor tensor(kF32, shape);
  std::minstd_rand random(tensor.size());
  std::normal_distribution<float> normal;
  for (float& x : tensor.elements<float>()) x = scale * normal(random);
  return tensor;
}

Program layer(const Op& op, const Shape& input, const Tensor& weights, DType dtype = kF32) {
  Builder b;
  const Value x = b.input("x", {kF32, input});
  b.output("y", b.emit(op, {ops::cast(x, dtype), ops::cast(b.constant(weights), dtype)}));
  return std::move(b).build();
}

/// Without the feature, the instruction runs as plain loops.
Target with_instructions(const std::vector<std::string_view>& names) {
  Target target = native::exported_target("x86-64-v3");
  target.instructions.clear();
  for (const std::string_view name : names) target.instructions.push_back(&mma_instruction(name));
  return target;
}

Target with_amx() { return with_instructions({"tdpbf16ps", "fma"}); }

bool is_split(const Program& program, const Target& target) {
  const Program main = lower_to_loops(program, target).groups.main;
  return to_string(main).find("bf16") != std::string::npos;
}

Tensor result_on(const Target& target, const Program& program, const Tensor& x) {
  std::vector<Tensor> y(1);
  make_runner(program, {.threads = 1}, target)->run({&x, 1}, y, nullptr);
  return y[0];
}

/// The sum of squared errors, of the results that should be finite. The others must be the same.
double error_of(const Tensor& actual, const Tensor& exact) {
  double squares = 0;
  int wrong = 0;
  for (int64_t i = 0; i < exact.size(); ++i) {
    const Scalar rounded = element(exact, i).cast(kF32);
    if (std::isfinite(rounded.to_double())) {
      squares += std::pow(element(actual, i).to_double() - element(exact, i).to_double(), 2);
    } else {
      wrong += testing::agree(element(actual, i), rounded) ? 0 : 1;
    }
  }
  EXPECT_EQ(wrong, 0);
  return squares;
}

/// `Contraction` is a dot or a convolution.
template <class Contraction>
void expect_as_exact_as_fmas(Contraction op, const Tensor& x, const Tensor& weights,
                             const Target& target = with_amx()) {
  const Shape shape(x.shape().begin(), x.shape().end());
  const Program program = layer(op, shape, weights);
  ASSERT_TRUE(is_split(program, target));
  op.accumulator = kF64;
  const Tensor exact = reference::run(layer(op, shape, weights, kF64), {&x, 1})[0];
  EXPECT_LE(error_of(result_on(target, program, x), exact),
            error_of(result_on(with_instructions({"fma"}), program, x), exact));
}

constexpr int64_t kRows = 62;
constexpr int64_t kTerms = 256;
constexpr int64_t kColumns = 264;

TEST(SplitFloats, IsAsExactAsFmasOverTheWholeRange) {
  for (const auto [x, w] : {std::pair(1.F, 1.F),
                            {0x1p-112F, 0x1p40F},
                            {0x1p40F, 0x1p-112F},
                            {0x1p120F, 0x1p-30F},
                            {0x1p50F, 0x1p60F}}) {
    SCOPED_TRACE(fmt::format("{:a} by {:a}", x, w));
    expect_as_exact_as_fmas(op::Dot{}, gaussian({kRows, kTerms}, x),
                            gaussian({kTerms, kColumns}, w));
  }
}

TEST(SplitFloats, KeepsInfinitiesAndNansWhereTheyBelong) {
  const Tensor x = gaussian({2, 9, 16, 64});
  const Tensor w = gaussian({3, 3, 64, 128});
  x.elements<float>()[70] = INFINITY;
  x.elements<float>()[9000] = NAN;
  w.elements<float>()[5] = -INFINITY;
  expect_as_exact_as_fmas(op::Convolution{ops::Windows(2, {3, 1, 1, 1, 1})}, x, w);
}

TEST(SplitFloats, PassesEachBitThroughAnIdentityMatrix) {
  const Tensor x = gaussian({2, kRows / 2, kTerms});
  std::ranges::copy(std::array{FLT_MAX, -FLT_MIN, FLT_MIN * (1 + FLT_EPSILON), 2 - FLT_EPSILON},
                    x.elements<float>().begin());
  const Tensor identity = gaussian({kTerms, kTerms}, 0);
  for (int64_t i = 0; i < kTerms; ++i) identity.elements<float>()[i * (kTerms + 1)] = 1;
  const Program program = layer(op::Dot{}, {2, kRows / 2, kTerms}, identity);
  ASSERT_TRUE(is_split(program, with_amx()));
  EXPECT_TRUE(
      std::ranges::equal(result_on(with_amx(), program, x).elements<float>(), x.elements<float>()));
}

TEST(SplitFloats, RunsOnThisCpuOrAModelOfAmx) {
  Target target = native::host_target();
  target.features += ",+amx-tile,+amx-bf16";
  target.instructions = with_amx().instructions;
  const testing::AmxModel amx;
  expect_as_exact_as_fmas(op::Dot{}, gaussian({2 * kRows, 2 * kTerms}),
                          gaussian({2 * kTerms, kColumns}), target);
}

TEST(SplitFloats, SplitsALayersResultsInItsEpilogue) {
  Builder b;
  const Value x = b.input("x", {kF32, {128, 512}});
  const Value hidden = ops::tanh(ops::matmul(x, b.constant(gaussian({512, 1024}))));
  b.output("y", x + ops::matmul(hidden, b.constant(gaussian({1024, 512}))));
  const Program main = lower_to_loops(std::move(b).build(), with_amx()).groups.main;
  const auto is_kernel = [](const Node& node) { return node.as<op::Fusion>() != nullptr; };
  EXPECT_EQ(std::ranges::count_if(main.nodes, is_kernel), 3);  // The first splits x.
}

TEST(SplitFloats, LeavesWhatWouldBeSlower) {
  const Tensor w = gaussian({kTerms, kColumns});
  EXPECT_FALSE(is_split(layer(op::Dot{}, {4, kTerms}, w), with_amx()));
  EXPECT_FALSE(is_split(layer(op::Dot{}, {512, 16}, gaussian({16, 16})), with_amx()));
  for (const std::string_view slower : {"vdpbf16ps", "bfmmla"})
    EXPECT_FALSE(is_split(layer(op::Dot{}, {512, kTerms}, w), with_instructions({slower, "fma"})));
}

}  // namespace
}  // namespace cinter
