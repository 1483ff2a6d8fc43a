#include "codegen/source/print.h"

#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/kernel_abi.h"
#include "codegen/source/strict.h"

namespace cinter::source_backend {
namespace {

using enum DType;
using namespace loop;
using ::testing::ElementsAre;

Buffer array(DType dtype, const Dim& size, std::string name = "x") {
  return std::make_shared<const Array>(std::move(name), Type{dtype, {size}});
}

Stmt assign(const Buffer& buffer, const Dim& index, const Expr& value) {
  return {Store{buffer, index, value, std::nullopt}};
}

int64_t address(const void* data) { return reinterpret_cast<std::intptr_t>(data); }

std::string text_of(const Function& kernel) { return print_c({&kernel, 1}); }

/// Runs the one task of `kernel` as each compiler builds it, and calls `check` after each run.
void run(const Function& kernel, const std::vector<int64_t>& arguments,
         const std::function<void(const KernelCall&)>& check) {
  for (const CLibrary& library : testing::build_strictly(text_of(kernel))) {
    KernelCall call{.arguments = arguments.data(), .end = 1};
    reinterpret_cast<KernelFunction>(library.find(kernel.name))(&call);
    check(call);
  }
}

/// `y[i] = x[i] * x[i]`, with a task for each element, and `name` on all that has a name.
Function squares(const std::string& name) {
  const Symbol n(name);
  const Symbol i = Symbol::index(name, n);
  const Buffer x = array(kF32, n, name);
  const Buffer y = array(kF32, n, name);
  const Expr value = load(x, {i});
  return {
      "squares", {x, y}, {n}, {{For{i, LoopKind::kParallel, 0, {assign(y, i, value * value)}}}}};
}

TEST(CSource, ReadsWellAndComputesASharedNodeOnce) {
  EXPECT_THAT(text_of(squares("x")), ::testing::EndsWith(R"(
// Arguments: f32 b0[], f32 b1[], n0
// Tasks: n0
// Bytes of scratch: 0
void squares(cinter_kernel_call *call) {
  char *const b0 = (char *)(intptr_t)call->arguments[0];
  char *const b1 = (char *)(intptr_t)call->arguments[1];
  const int64_t n0 = call->arguments[2];
  for (int64_t i0 = call->begin; i0 < call->end; ++i0) {
    const int64_t i1 = i0;
    const float t0 = load_f32(b0, i1);
    store_f32(b1, i1, t0 * t0);
  }
  (void)n0;
}
)"));
}

TEST(CSource, HasNoNameFromTheModel) {
  const std::array named = {squares("secret */\n#error")};
  const std::array plain = {squares("x")};
  EXPECT_EQ(print_c(named), print_c(plain));
}

TEST(CSource, HasTheAbiOfTheRuntime) {
  const std::array kernels = {squares("x")};
  std::string caller = "#include <stddef.h>\n";
  for (const auto& [field, offset] : {std::pair{"arguments", offsetof(KernelCall, arguments)},
                                      {"begin", offsetof(KernelCall, begin)},
                                      {"end", offsetof(KernelCall, end)},
                                      {"scratch", offsetof(KernelCall, scratch)},
                                      {"fault_site", offsetof(KernelCall, fault_site)},
                                      {"fault_index", offsetof(KernelCall, fault_index)},
                                      {"fault_extent", offsetof(KernelCall, fault_extent)},
                                      {"stop", offsetof(KernelCall, stop)}}) {
    caller += fmt::format("_Static_assert(offsetof(cinter_kernel_call, {0}) == {1}, \"{0}\");\n",
                          field, offset);
  }
  caller += fmt::format("_Static_assert(sizeof(cinter_kernel_call) == {}, \"size\");\n",
                        sizeof(KernelCall));
  caller += "void caller(cinter_kernel_call *call) { squares(call); }\n";

  for (const CLibrary& library : testing::build_strictly(print_c(kernels) + caller)) {
    std::array<float, 4> x = {1, 2, 3, 4};
    std::array<float, 4> y = {};
    const std::array<int64_t, 3> arguments = {address(x.data()), address(y.data()), 4};
    KernelCall call{.arguments = arguments.data(), .begin = 1, .end = 3};
    reinterpret_cast<KernelFunction>(library.find("caller"))(&call);
    EXPECT_THAT(y, ElementsAre(0, 4, 9, 0));
  }
}

TEST(CSource, ConstantsKeepEveryBitAndArgumentsMayLieAnywhere) {
  std::vector<Scalar> values;
  for (const DTypeInfo& row : kDTypes) {
    values.push_back(Scalar::lowest(row.dtype));
    values.push_back(Scalar::highest(row.dtype));
    for (const double x : {-0.0, 1.0 / 3, -7.0, 1e22, 0x1p-149, 0x1p-1074, 0x1.fffffep127,
                           std::numeric_limits<double>::max(), -std::nan("0x4000000000000")}) {
      values.push_back(Scalar::from_double(row.dtype, x));
    }
  }
  Function kernel{"constants", {}, {}, {}};
  std::vector<std::array<char, 16>> cells(values.size());
  std::vector<int64_t> arguments;
  for (const Scalar& value : values) {
    kernel.buffers.push_back(array(value.dtype(), 1));
    kernel.body.push_back(assign(kernel.buffers.back(), 0, constant(value)));
    arguments.push_back(address(&cells[arguments.size()][1]));
  }
  run(kernel, arguments, [&](const KernelCall&) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      EXPECT_EQ(Scalar::load(values[i].dtype(), &cells[i][1]).bits(), values[i].bits())
          << to_string(values[i]);
      cells[i].fill('?');
    }
  });
}

TEST(CSource, OnlyAContractingStoreRoundsOnce) {
  const Buffer x = array(kF32, 1);
  const Buffer y = array(kF32, 2);
  const Expr square = load(x, {0}) * load(x, {0});
  const Function kernel{
      "sums",
      {x, y},
      {},
      {{Store{y, 0, square, ScalarOp::kAdd, false}}, {Store{y, 1, square, ScalarOp::kAdd, true}}}};
  const float factor = 1 + 0x1p-12F;
  std::array<float, 2> sums = {-1, -1};
  run(kernel, {address(&factor), address(sums.data())}, [&](const KernelCall&) {
    EXPECT_THAT(std::exchange(sums, {-1, -1}), ElementsAre(0x1p-11F, 0x1p-11F + 0x1p-24F));
  });
}

TEST(CSource, AChoiceEvaluatesOneSideAndABadIndexIsReported) {
  const Symbol n("n");
  const Symbol at = Symbol::index("at", 3);
  const Buffer x = array(kI64, 3);
  const Buffer y = array(kI64, 3);
  const auto gather = [&](int from, int site) {
    const Expr index(kI64, CheckedIndex{3, site}, {load(x, {from})});
    return Expr(kI64, Let{at}, {index, load(x, {at})});
  };
  const Function kernel{"gathers",
                        {x, y},
                        {n},
                        {assign(y, 0, gather(1, 5)),
                         assign(y, 1, choose(less_equal(1, n), gather(2, 6), gather(0, 7)))}};
  const std::array<int64_t, 3> input = {-1, 3, 40};
  std::array<int64_t, 3> output = {};
  run(kernel, {address(input.data()), address(output.data()), 0}, [&](const KernelCall& call) {
    EXPECT_THAT(std::exchange(output, {}), ElementsAre(-1, 40, 0));
    EXPECT_THAT((std::array{call.fault_site, call.fault_index, call.fault_extent}),
                ElementsAre(5, 3, 3));
  });
}

TEST(CSource, IndexDivisionRoundsDownAndSurvivesZero) {
  const Symbol n("n");
  const Symbol zero("zero");
  const Buffer y = array(kI64, 2);
  const Function kernel{"divide",
                        {y},
                        {n, zero},
                        {assign(y, 1, index_value(floor_div(n, zero))),
                         assign(y, 0, index_value(floor_div(zero - 7, n)))}};
  std::array<int64_t, 2> output = {};
  run(kernel, {address(output.data()), 2, 0},
      [&](const KernelCall&) { EXPECT_EQ(std::exchange(output[0], 0), -4); });
}

}  // namespace
}  // namespace cinter::source_backend
