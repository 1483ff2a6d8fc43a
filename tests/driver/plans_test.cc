#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/refusal.h"
#include "base/tensor.h"
#include "driver/c_folder.h"
#include "driver/export.h"
#include "driver/native.h"
#include "driver/pipeline.h"
#include "driver/runner.h"
#include "graph/text.h"

namespace cinter {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

template <class T>
Tensor tensor_of(DType dtype, std::vector<int64_t> shape, const std::vector<T>& values) {
  Tensor tensor(dtype, std::move(shape));
  std::ranges::copy(values, tensor.elements<T>().begin());
  return tensor;
}
Tensor floats(const std::vector<float>& values) {
  return tensor_of(DType::kF32, {std::ssize(values)}, values);
}
Tensor integer(int64_t value) { return tensor_of<int64_t>(DType::kI64, {}, {value}); }

template <class T>
std::vector<T> values(const Tensor& tensor) {
  const std::span<T> elements = tensor.elements<T>();
  return {elements.begin(), elements.end()};
}

class OnEachTarget : public ::testing::TestWithParam<const char*> {
 protected:
  void load(std::string_view text) {
    runner_ = make_runner(parse(text), {.target = GetParam(), .threads = 2});
  }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) {
    std::vector<Tensor> outputs(runner_->outputs().size());
    runner_->run(inputs, outputs, nullptr);
    return outputs;
  }

 private:
  std::unique_ptr<Runner> runner_;
};

INSTANTIATE_TEST_SUITE_P(Plans, OnEachTarget, ::testing::Values("cpu", "c", "opencl", "reference"));

/// (a, b) becomes (b, a + b), `steps` times. `b` changes places, so it must be saved first.
constexpr std::string_view kFibonacci = R"(
  input %x: f32[n]
  input %steps: i64[]
  %zero = constant(i64[] {0})
  %twice = add(%x, %x)
  %start = less(%zero, %steps)
  %i, %a, %b = while(%start, %zero, %x, %twice, %steps, {
    input %i: i64[]
    input %a: f32[n]
    input %b: f32[n]
    input %limit: i64[]
    %one = constant(i64[] {1})
    %next = add(%i, %one)
    %more = less(%next, %limit)
    %sum = add(%a, %b)
    output %more
    output %next
    output %b
    output %sum
  })
  %y = sub(%a, %twice)
  output %y)";

TEST_P(OnEachTarget, AWhileLoopCarriesValuesThatChangePlaces) {
  load(kFibonacci);
  EXPECT_THAT(values<float>(run({floats({1, 10}), integer(0)})[0]), ElementsAre(-1, -10));
  EXPECT_THAT(values<float>(run({floats({1, 10, 3}), integer(5)})[0]), ElementsAre(11, 110, 33));
}

TEST_P(OnEachTarget, AnIfRunsOneBranch) {
  load(R"(
    input %x: f32[n]
    input %at: i64[]
    %zero = constant(i64[] {0})
    %positive = less(%zero, %at)
    %y = if(%positive, %x, %at, {
      input %x: f32[n]
      input %at: i64[]
      %one = gather(%x, %at) from "pick"
      output %one
    }, {
      input %x: f32[n]
      input %at: i64[]
      %all = reduce(%x, add, [0])
      output %all
    })
    output %y)");
  EXPECT_THAT(values<float>(run({floats({1, 2, 4}), integer(2)})[0]), ElementsAre(4));
  EXPECT_THAT(values<float>(run({floats({1, 2, 4}), integer(-9)})[0]), ElementsAre(7));
  EXPECT_THAT(refusal([&] { return run({floats({1, 2, 4}), integer(3)}); }),
              HasSubstr("node 'pick' (gather): index 3 is out of range for an axis of size 3"));
}

constexpr std::string_view kPositives = R"(
  symbol found in [0, 1000]
  input %x: f32[n]
  %zero = constant(f32[] {0})
  %zeros = broadcast(%zero, [n])
  %mask = less(%zeros, %x)
  %ones = cast(%mask, i64)
  %count = reduce(%ones, add, [0])
  bind_size(%count, found)
  %places = custom_call(%mask, "nonzero", [i64[1, found]])
  %at = reshape(%places, [found])
  %kept = gather(%x, %at)
  %y = mul(%kept, %kept)
  output %y)";

TEST_P(OnEachTarget, ASizeMayDependOnData) {
  load(kPositives);
  EXPECT_THAT(values<float>(run({floats({2, -1, 3, 0})})[0]), ElementsAre(4, 9));
  // The input's shape is the same, and the output's is not.
  EXPECT_THAT(values<float>(run({floats({2, 1, 3, 0})})[0]), ElementsAre(4, 1, 9));
  EXPECT_THAT(values<float>(run({floats({0, 0, 0, 0})})[0]), IsEmpty());
}

/// The outputs of `program`, once it has been exported.
std::vector<Tensor> run_exported(std::string_view program, const std::vector<Tensor>& inputs) {
  const CFolder folder;
  export_library(Source(parse(program)), folder.file("model.so"), {}, {});
  const auto runner = ExportedLibrary::load(folder.file("model.so")).open({});
  std::vector<Tensor> outputs(runner->outputs().size());
  runner->run(inputs, outputs, nullptr);
  return outputs;
}

TEST(SavedPlan, RunsOnTheRuntimeAlone) {
  const Tensor turns = scalar_tensor(Scalar::from_int(DType::kI64, 5));
  EXPECT_THAT(values<float>(run_exported(kFibonacci, {floats({1, 10, 3}), turns})[0]),
              ElementsAre(11, 110, 33));
  EXPECT_THAT(values<float>(run_exported(kPositives, {floats({2, -1, 3})})[0]), ElementsAre(4, 9));
}

TEST(SavedPlan, LoadsAsItWasAndIsRefusedWhenCutShort) {
  const plan::Plan plan = lower_to_loops(parse(kPositives), native::host_target()).lowered.plan;
  const std::string bytes = plan::save(plan);
  const std::span<const std::byte> all = std::as_bytes(std::span(bytes));
  EXPECT_EQ(to_string(plan::load(all, nullptr)), to_string(plan));
  EXPECT_THAT(refusal([&] { return plan::load(all.first(all.size() - 1), nullptr); }),
              HasSubstr("cut short"));
}

TEST(Arena, IsReusedAlongAChainAndIdenticalKernelsCompileOnce) {
  std::string text = "input %v0: f32[64, 256]\n";
  for (int i = 0; i < 20; ++i) text += fmt::format("%v{} = scan(%v{}, max, 1)\n", i + 1, i);
  const Program program = parse(text + "output %v20");
  const Usage usage = make_runner(program, {.threads = 1})->expected_usage();
  EXPECT_EQ(usage.launches, 20);
  EXPECT_EQ(usage.arena_bytes, 2 * 64 * 256 * 4);
  EXPECT_EQ(lower_to_loops(program, native::host_target()).lowered.kernels.size(), 1);
}

}  // namespace
}  // namespace cinter
