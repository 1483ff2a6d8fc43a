// OpenCL runs on whatever driver there is, and CUDA on the mock.

#include <atomic>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/tensors.h"
#include "base/refusal.h"
#include "cinter/cinter.h"
#include "devices/programs.h"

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
  const Model gather = compile(lookup(), {.device = device});
  const auto run = [&](int64_t i) { return gather.run(indices(i, nullptr))[0]; };
  EXPECT_THAT(refusal([&] { return run(3); }), HasSubstr("node 'lookup'"));
  EXPECT_THAT(values(run(-1)), ElementsAre(5, 7));
}

TEST_P(Devices, AnIndexOutOfRangeOnAStreamIsReportedWithItsOwnResults) {
  const Model gather = compile(lookup(), {.device = device});
  const Model negate =
      compile(parse("input %x: f32[2]  %y = neg(%x)  output %y"), {.device = device});
  const std::unique_ptr<Stream> stream = device->new_stream();
  const NamedTensors good = indices(1, device);
  const NamedTensors bad = indices(3, device);
  const Tensor before = gather.run(good, {}, stream.get())[0];
  const Tensor wrong = gather.run(bad, {}, stream.get())[0];
  // A device that is quick has the error in time for the next run.
  Tensor derived;
  const std::string early =
      refusal([&] { return derived = negate.run({{"x", wrong}}, {}, stream.get())[0]; });
  EXPECT_THAT(derived.device() ? refusal([&] { return values(derived); }) : early,
              HasSubstr("node 'lookup'"));
  EXPECT_THAT(values(before), ElementsAre(5, 6));
  EXPECT_THAT(refusal([&] { return values(wrong); }), HasSubstr("index 3 is out of range"));
  EXPECT_THAT(values(gather.run(good, {}, stream.get())[0]), ElementsAre(5, 6));
}

TEST_P(Devices, AnErrorThatNobodyReadsComesFromTheNextRun) {
  const Model gather = compile(lookup(), {.device = device});
  const std::unique_ptr<Stream> stream = device->new_stream();
  std::ignore = gather.run(indices(3, device), {}, stream.get());
  stream->synchronize();
  const auto run = [&] { return model.run({{"x", filled({1, 4}, 1)}})[0]; };
  EXPECT_THAT(refusal(run), HasSubstr("an earlier run on a stream failed: node 'lookup'"));
  EXPECT_THAT(values(run()), ElementsAre(3, 4, 5, 6));
}

TEST_P(Devices, AnErrorThatWasGivenLeavesItsMemoryInPeace) {
  const Model gather = compile(lookup(), {.device = device});
  const std::unique_ptr<Stream> stream = device->new_stream();
  const Tensor reused = gather.run(indices(3, device), {}, stream.get())[0];
  stream->synchronize();
  const auto run = [&] { return model.run({{"x", filled({1, 4}, 1)}})[0]; };
  EXPECT_THAT(refusal(run), HasSubstr("an earlier run on a stream failed"));
  const Model negate =
      compile(parse("input %x: f32[n] %y = neg(%x) output %y"), {.device = device});
  EXPECT_NO_THROW(std::ignore = values(negate.run({{"x", reused}}, {}, stream.get())[0]));
}

TEST_P(Devices, TheChildOfAForkIsToldWhy) {
  const pid_t child = fork();
  if (child == 0) {
    const std::string error = lack([&] { std::ignore = model.run({{"x", filled({1, 4}, 1)}}); });
    model = compile(two_steps(), {.target = "reference"});
    _exit(error.find("after a fork") == std::string::npos ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_P(Devices, TheMemoryLimitCountsTheScratchOfEveryBlock) {
  // A row of exponentials is kept between its two passes, and is too long for shared memory.
  const Program softmax = [] {
    Builder b;
    const Value x = b.input("x", DType::kF32, {"rows", 8});
    b.output("y", ops::sum(ops::softmax(ops::matmul(x, b.input("w", DType::kF32, {8, "n"})), {-1}) *
                               x.builder().input("z", DType::kF32, {"n"}),
                           {-1}));
    return b.build();
  }();
  const NamedTensors inputs = {{"x", filled({64, 8}, 0).to(device)},
                               {"w", filled({8, 900}, 0).to(device)},
                               {"z", filled({900}, 1).to(device)}};
  const Model unlimited = compile(softmax, {.device = device});
  std::ignore = unlimited.run(inputs);
  const Stats stats = unlimited.stats();
  ASSERT_GT(stats.scratch_bytes, 0);
  const auto limited = [&](int64_t limit) {
    return lack([&] {
      std::ignore =
          compile(softmax, {.device = device, .threads = 1, .memory_limit = limit}).run(inputs);
    });
  };
  EXPECT_THAT(limited(stats.arena_bytes - 1), HasSubstr("memory limit"));
  EXPECT_EQ(limited(stats.arena_bytes + 1024), "(no error)");
}

TEST(OpenCL, AKernelPastTheDevicesLimitsIsRefusedByName) {
  const std::shared_ptr<Device> device = open_device("opencl");
  const auto refused = [&](std::string_view attribute, int64_t floats, int arguments) {
    std::string parameters;
    for (int i = 0; i < arguments; ++i) parameters += fmt::format(", long n{}", i);
    const auto module =
        device->load(fmt::format("__kernel {} void greedy(__global float *y{}) {{ __local float "
                                 "t[{}]; t[get_local_id(0)] = *y;"
                                 "barrier(CLK_LOCAL_MEM_FENCE); *y = t[0]; }}",
                                 attribute, parameters, floats));
    return lack([&] { std::ignore = module->kernel("greedy"); });
  };
  EXPECT_EQ(refused("", 1, 1), "(no error)");
  EXPECT_THAT(refused("__attribute__((reqd_work_group_size(65536, 1, 1)))", 1, 1),
              HasSubstr("'greedy' needs 65536 threads"));
  EXPECT_THAT(refused("", 1 << 26, 1), HasSubstr("bytes of local memory"));
  EXPECT_THAT(refused("", 1, 600), HasSubstr("bytes of arguments"));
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

/// Another accelerator, which hands all its work to OpenCL.
class Plugin : public Device {
 public:
  [[nodiscard]] const DeviceInfo& info() const override { return described; }
  std::shared_ptr<void> allocate(int64_t bytes) override { return inner_->allocate(bytes); }
  std::unique_ptr<Stream> new_stream() override { return inner_->new_stream(); }
  std::unique_ptr<DeviceModule> load(std::string_view source) override {
    ++modules;
    if (!described.has_doubles) EXPECT_EQ(source.find("double"), std::string_view::npos);
    return inner_->load(source);
  }

  std::atomic<int> modules = 0;
  DeviceInfo described = open_device("opencl")->info();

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

TEST(AnotherDevice, NeedsDoublesOnlyForAModelThatHasThem) {
  const auto device = std::make_shared<Plugin>();
  device->described.has_doubles = false;
  const Program floats = parse(R"(input %x: f32[2]  %s = sin(%x)  %p = pow(%x, %s)  %h = sinh(%p)
      %y = exp(%h)  output %y)");
  const NamedTensors inputs = {{"x", vector_of<float>({0.5, 1.25})}};
  EXPECT_THAT(
      values(compile(floats, {.device = device}).run(inputs)[0]),
      ::testing::Pointwise(::testing::FloatNear(1e-5), values(compile(floats).run(inputs)[0])));
  const Program doubles = parse("input %x: f64[2]  %y = neg(%x)  output %y");
  EXPECT_THAT(lack([&] { std::ignore = compile(doubles, {.device = device}); }),
              HasSubstr("computes in f64"));
}

}  // namespace
}  // namespace cinter
