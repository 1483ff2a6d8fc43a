// OpenCL runs on whatever driver there is, and CUDA on the mock.

#include <atomic>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "api/tensors.h"
#include "base/refusal.h"
#include "cinter/cinter.h"
#include "devices/mock_cuda/queue.h"

namespace cinter {
namespace {

using namespace testing;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string lack(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind() == Error::Kind::kResources ? error.what() : "(the wrong kind of error)";
  }
  return "(no error)";
}

/// Two kernels, and a weight.
Program two_steps() {
  Builder b;
  const Value x = b.input("x", DType::kF32, {"rows", 4});
  const Value scaled = x * 2 + b.parameter("w", vector_of<float>({1, 2, 3, 4}));
  b.output("y", ops::sum(b.emit(op::Materialize{}, {scaled}), {0}));
  return b.build();
}

class Devices : public ::testing::TestWithParam<const char*> {
 protected:
  std::shared_ptr<Device> device = open_device(GetParam());
  Model model = compile(two_steps(), {.device = device});
};

INSTANTIATE_TEST_SUITE_P(All, Devices, ::testing::Values("cuda", "opencl"));

TEST_P(Devices, CopyInEveryDirectionBetweenStreams) {
  const std::unique_ptr<Stream> first = device->new_stream();
  const std::unique_ptr<Stream> second = device->new_stream();
  const std::shared_ptr<void> block = device->allocate(64);
  auto* there = static_cast<int*>(block.get());
  std::vector<int> numbers = {1, 2, 3, 4};
  const std::unique_ptr<Event> start = first->record();
  first->copy(there, numbers.data(), 16, CopyDirection::kToDevice);
  first->copy(there + 4, there + 1, 12, CopyDirection::kOnDevice);
  const std::unique_ptr<Event> end = first->record();
  second->wait(*end);
  second->copy(numbers.data(), there + 3, 16, CopyDirection::kToHost);
  EXPECT_THAT(numbers, ElementsAre(4, 2, 3, 4));
  end->synchronize();
  EXPECT_GT(end->seconds_since(*start), 0);
}

TEST_P(Devices, SayWhatIsMissing) {
  EXPECT_THAT(lack([&] { std::ignore = device->allocate(int64_t{1} << 44); }),
              HasSubstr("the device is out of memory"));
  EXPECT_THAT(lack([&] { std::ignore = open_device(GetParam() + std::string(":99")); }),
              HasSubstr("device 99"));
  EXPECT_THAT(refusal([&] { return open_device(GetParam() + std::string(":x")); }),
              HasSubstr("there is no device"));
  EXPECT_THAT(values(model.run({{"x", filled({1, 4}, 1)}})[0]), ElementsAre(3, 4, 5, 6));
}

TEST_P(Devices, OutputsStayWhereTheInputsAre) {
  EXPECT_EQ(model.run({{"x", filled({3, 4}, 1)}})[0].device(), nullptr);
  const Tensor y = model.run({{"x", filled({3, 4}, 1).to(device)}})[0];
  EXPECT_EQ(y.device(), device);
  EXPECT_THAT(values(y), ElementsAre(9, 12, 15, 18));
}

TEST_P(Devices, ATensorThatIsNotAlignedIsStillRead) {
  const Tensor all = tabulate({9}, [](int64_t i) { return i; }).to(device);
  const Tensor x(DType::kF32, {2, 4}, {std::shared_ptr<void>(), all.data() + 4}, device);
  EXPECT_THAT(values(model.run({{"x", x}})[0]), ElementsAre(14, 20, 26, 32));
}

TEST_P(Devices, APlanRunsOnTheCallersStreamsAndBuffers) {
  const Tensor x = filled({2, 4}, 0).to(device);
  const Tensor y = filled({4}, 0).to(device);
  Plan plan = model.plan();
  plan.bind("x", x);
  plan.bind("y", y);
  for (int round = 0; round < 4; ++round) {
    const std::unique_ptr<Stream> stream = device->new_stream();
    const auto value = static_cast<float>(round);
    stream->copy(x.data(), filled({2, 4}, value).data(), x.bytes(), CopyDirection::kToDevice);
    plan.run(stream.get());
    stream->synchronize();
    EXPECT_EQ(values(y).back(), 4 * value + 8);
  }
}

/// Two streams that nothing orders, as PyTorch's are.
class TwoStreams : public Devices {
 protected:
  std::unique_ptr<Stream> first = device->new_stream();
  std::unique_ptr<Stream> second = device->new_stream();
  Model negate = compile(parse("input %x: f32[4]  %y = neg(%x)  output %y"), {.device = device});
  Tensor ones = filled({1, 4}, 1).to(device);
  Tensor zeros = filled({1, 4}, 0).to(device);
};

INSTANTIATE_TEST_SUITE_P(All, TwoStreams, ::testing::Values("cuda", "opencl"));

TEST_P(TwoStreams, ARunWaitsForTheOneThatWritesItsInput) {
  const Tensor y = model.run({{"x", ones}}, {}, first.get())[0];
  EXPECT_THAT(values(negate.run({{"x", y}}, {}, second.get())[0]), ElementsAre(-3, -4, -5, -6));
}

TEST_P(TwoStreams, ADroppedOutputIsNotReusedWhileAnotherStreamReadsIt) {
  Tensor y = model.run({{"x", ones}})[0];
  const Tensor z = negate.run({{"x", y}}, {}, second.get())[0];
  const std::byte* address = std::exchange(y, {}).data();
  y = model.run({{"x", zeros}}, {}, first.get())[0];
  first->synchronize();
  second->synchronize();
  EXPECT_EQ(y.data(), address);
  EXPECT_THAT(values(z), ElementsAre(-3, -4, -5, -6));
}

TEST_P(TwoStreams, ADroppedOutputIsNotReusedWhileAnotherStreamWritesIt) {
  Plan other = model.plan();
  other.bind("x", zeros);
  std::ignore = model.run({{"x", ones}}, {}, first.get());
  other.run(second.get());
  second->synchronize();
  first->synchronize();
  EXPECT_THAT(values(other.outputs().at("y")), ElementsAre(1, 2, 3, 4));
}

TEST_P(TwoStreams, ABufferIsNotOverwrittenWhileAnotherStreamReadsIt) {
  const Tensor y = filled({4}, 7).to(device);
  const Tensor z = negate.run({{"x", y}}, {}, second.get())[0];
  std::ignore = model.run({{"x", zeros}}, {{"y", y}});
  second->synchronize();
  EXPECT_THAT(values(z), Each(-7));
}

TEST_P(Devices, ManyThreadsRunOneModel) {
  std::vector<std::jthread> threads;
  for (int rows = 1; rows <= 4; ++rows) {
    threads.emplace_back([&, rows] {
      for (int round = 0; round < 5; ++round)
        EXPECT_EQ(values(model.run({{"x", filled({rows, 4}, 1)}})[0]).front(), 3 * rows);
    });
  }
}

TEST_P(Devices, AnIndexOutOfRangeNamesItsNode) {
  const Model gather = compile(parse(R"(input %x: f32[3]  input %i: i64[2]
      %y = gather(%x, %i, axis=0) from "lookup"  output %y)"),
                               {.device = device});
  const auto run = [&](int64_t i) {
    return gather.run({{"x", vector_of<float>({5, 6, 7})}, {"i", vector_of<int64_t>({0, i})}})[0];
  };
  EXPECT_THAT(refusal([&] { return run(3); }), HasSubstr("node 'lookup'"));
  EXPECT_THAT(values(run(-1)), ElementsAre(5, 7));
}

TEST_P(Devices, HalvesAccumulateInSingles) {
  for (const char* half : {"f16", "bf16"}) {
    // In 16 bits, a sum of ones stops growing at 2,048 or at 256.
    const Model sums = compile(parse(fmt::format(R"(input %x: f32[20, 4096]
        %h = cast(%x, {0})  %t = transpose(%h, [1, 0])  %p = dot(%h, %t, accumulator=f32)
        %s = reduce(%h, combiner=add, axes=[1])  %y = cast(%s, f32)  output %p  output %y)",
                                                 half)),
                               {.device = device});
    for (const Tensor& sum : sums.run({{"x", filled({20, 4096}, 1)}}))
      EXPECT_THAT(values(sum), Each(4096)) << half;
  }
}

/// How often `action` calls a function of the mock.
long calls(const char* function, const std::function<void()>& action) {
  const long before = mock_calls(function);
  action();
  return mock_calls(function) - before;
}

TEST(Cuda, ASteadyRunIsOneGraphWithNoAllocationCopyOrWait) {
  const Model model = compile(two_steps(), {.target = "cuda"});
  const std::unique_ptr<Stream> stream = model.device()->adopt_stream(nullptr);
  const NamedTensors inputs = {{"x", filled({3, 4}, 1).to(model.device())}};
  Tensor y;
  const auto run = [&] { y = model.run(inputs, {}, stream.get())[0]; };
  for (int i = 0; i < 4; ++i) run();
  EXPECT_EQ(calls("cuGraphLaunch", run), 1);
  for (const char* function : {"cuLaunchKernel", "cuMemAlloc_v2", "cuMemcpyHtoDAsync_v2",
                               "cuMemcpyDtoDAsync_v2", "cuStreamSynchronize", "cuCtxSynchronize"})
    EXPECT_EQ(calls(function, run), 0) << function;
  stream->synchronize();
  EXPECT_THAT(values(y), ElementsAre(9, 12, 15, 18));
}

TEST(Cuda, LargeProductsGoToTheLibraryAndRoundOnlyIfAsked) {
  Builder b;
  const Tensor w = tabulate({520, 512}, [](int64_t i) { return i % 7 - 3; });
  b.output("y", ops::matmul(b.input("x", DType::kF32, {2, "rows", 520}), b.constant(w)) + 1);
  const NamedTensors inputs = {{"x", tabulate({2, 3, 520}, [](int64_t i) { return i % 5; })}};
  const Tensor expected = compile(b.build()).run(inputs)[0];
  for (const bool tf32 : {false, true}) {
    const Model model = compile(b.build(), {.target = "cuda", .tf32 = tf32});
    const auto run = [&] { EXPECT_EQ(model.run(inputs)[0], expected); };
    EXPECT_EQ(calls("tf32", [&] { EXPECT_EQ(calls("cublasLtMatmul", run), 1); }), tf32 ? 1 : 0);
    run();
    run();
    EXPECT_EQ(model.run({{"x", filled({2, 0, 520}, 0)}})[0].size(), 0);
  }
}

/// Another accelerator, which hands all its work to OpenCL.
class Plugin : public Device {
 public:
  [[nodiscard]] const DeviceInfo& info() const override { return inner_->info(); }
  std::shared_ptr<void> allocate(int64_t bytes) override { return inner_->allocate(bytes); }
  std::unique_ptr<Stream> new_stream() override { return inner_->new_stream(); }
  std::unique_ptr<DeviceModule> load(std::string_view source) override {
    ++modules;
    return inner_->load(source);
  }

  std::atomic<int> modules = 0;

 private:
  std::shared_ptr<Device> inner_ = open_device("opencl");
};

TEST(AnotherDevice, PlugsIn) {
  const auto device = std::make_shared<Plugin>();
  const Model model = compile(two_steps(), {.device = device});
  EXPECT_GT(device->modules, 0);
  EXPECT_THAT(values(model.run({{"x", filled({1, 4}, 1)}})[0]), ElementsAre(3, 4, 5, 6));
  EXPECT_THAT(
      refusal([&] { return model.run({{"x", filled({1, 4}, 1).to(open_device("cuda"))}}); }),
      HasSubstr("where the model does not run"));
}

}  // namespace
}  // namespace cinter
