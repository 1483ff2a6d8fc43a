// What only CUDA has, on the mock: its libraries, its graphs, and the captures of a caller.

#include <bit>
#include <optional>

#include <gmock/gmock.h>

#include "base/refusal.h"
#include "devices/mock_cuda/queue.h"
#include "devices/programs.h"

namespace cinter {
namespace {

using namespace testing;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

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
  for (const char* function :
       {"cuLaunchKernel", "allocations", "cuStreamBeginCapture_v2", "cuMemcpyHtoDAsync_v2",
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

TEST(Cuda, AGatherOnAStreamDoesNotWait) {
  const Model model = compile(lookup(), {.target = "cuda"});
  const std::unique_ptr<Stream> stream = model.device()->new_stream();
  const NamedTensors inputs = indices(2, model.device());
  const NamedTensors out = {{"y", filled({2}, 0).to(model.device())}};
  const auto run = [&] { std::ignore = model.run(inputs, out, stream.get()); };
  run();
  for (const char* function : {"cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize"})
    EXPECT_EQ(calls(function, run), 0) << function;
  EXPECT_THAT(values(out.at("y")), ElementsAre(5, 7));
}

TEST(Cuda, MemoryIsFreedAfterItsWorkWithNoWait) {
  const std::shared_ptr<Device> device = open_device("cuda");
  const std::unique_ptr<Stream> stream = device->new_stream();
  const Tensor to = filled({4}, 0).to(device);
  const long before = mock_calls("bytes");
  Tensor from = filled({4}, 3).to(device);
  stream->copy(to.data(), from.data(), to.bytes(), CopyDirection::kOnDevice);
  const auto drop = [&] {
    from = {};
    std::ignore = stream->record();
  };
  EXPECT_EQ(calls("cuCtxSynchronize", drop), 0);
  EXPECT_GT(mock_calls("bytes"), before);
  stream->synchronize();
  EXPECT_THAT(values(to), Each(3));
  std::ignore = device->allocate(1);
  EXPECT_EQ(mock_calls("bytes"), before);
}

/// A caller's capture of one of its own streams, as `torch.cuda.graph` makes.
class Capture : public ::testing::Test {
 protected:
  Capture() { cuCtxPushCurrent_v2(nullptr); }
  ~Capture() override { cuCtxPopCurrent_v2(nullptr); }

  void capture(const std::function<void()>& work) {
    ASSERT_EQ(cuStreamBeginCapture_v2(handle_, 0), kSuccess);
    work();
    ASSERT_EQ(cuStreamEndCapture(handle_, &graph_), kSuccess);
  }
  Status replay() { return cuGraphLaunch(graph_, handle_), cuStreamSynchronize(handle_); }
  void TearDown() override { cuGraphDestroy(graph_); }

 private:
  Handle handle_ = std::bit_cast<Handle>(77L);
  Handle graph_ = nullptr;

 protected:
  std::shared_ptr<Device> device = open_device("cuda");
  std::unique_ptr<Stream> stream = device->adopt_stream(handle_);
  Model model = compile(two_steps(), {.device = device});
};

TEST_F(Capture, ReplaysARunWhateverTheModelDoesLater) {
  const Tensor x = filled({3, 4}, 1).to(device);
  Tensor y;
  const auto run = [&] { y = model.run({{"x", x}}, {}, stream.get())[0]; };
  for (int i = 0; i < 4; ++i) run();
  capture(run);
  EXPECT_EQ(values(model.run({{"x", filled({9000, 4}, 0)}})[0]).front(), 9000);
  model.release_memory();
  stream->copy(x.data(), filled({3, 4}, 2).data(), x.bytes(), CopyDirection::kToDevice);
  EXPECT_EQ(replay(), kSuccess);
  EXPECT_THAT(values(y), ElementsAre(15, 18, 21, 24));
}

TEST_F(Capture, SurvivesOtherModelsThatComeRunAndGo) {
  capture([&] {
    const Model other = compile(two_steps(), {.device = device});
    for (int i = 0; i < 4; ++i)
      EXPECT_THAT(values(other.run({{"x", filled({1, 4}, 1)}})[0]), ElementsAre(3, 4, 5, 6));
    model.release_memory();
  });
}

TEST_F(Capture, RefusesARunThatNeedsTheHost) {
  capture([&] {
    EXPECT_THAT(refusal([&] { return model.run({{"x", filled({1, 4}, 1)}}, {}, stream.get()); }),
                HasSubstr("being captured can't wait for the host"));
  });
}

TEST_F(Capture, StopsTheDeviceOnAnIndexOutOfRange) {
  const Model gather = compile(lookup(), {.device = device});
  const NamedTensors inputs = indices(1, device);
  Tensor y;
  capture([&] { y = gather.run(inputs, {}, stream.get())[0]; });
  EXPECT_EQ(replay(), kSuccess);
  EXPECT_THAT(values(y), ElementsAre(5, 6));
  stream->copy(inputs.at("i").data(), vector_of<int64_t>({0, 3}).data(), 16,
               CopyDirection::kToDevice);
  EXPECT_EQ(replay(), mock::kLaunchFailed);
}

}  // namespace
}  // namespace cinter
