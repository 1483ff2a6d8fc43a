// Threads on one model. `./dev sanitize thread` runs this under ThreadSanitizer.

#include <thread>

#include <gmock/gmock.h>

#include "api/tensors.h"
#include "cinter/cinter.h"

namespace cinter {
namespace {

Model two_layers() {
  Builder builder;
  const Value w =
      builder.constant(testing::tabulate({96, 96}, [](int64_t i) { return i % 13 / 50.0; }));
  const Value x = builder.input("x", DType::kF32, {"n", 96});
  builder.output("y", ops::softmax(ops::matmul(ops::tanh(ops::matmul(x, w)), w), {-1}));
  return compile(std::move(builder).build(), {.threads = 4});
}

NamedTensors rows(int64_t count) {
  return {{"x", testing::tabulate({count, 96}, [](int64_t i) { return i % 17 / 9.0 - 1; })}};
}

TEST(EightThreads, ShareEachCompilationThatARunAsksFor) {
  Builder builder;
  const Value a = builder.input("a", DType::kF32, {"n"});
  builder.output("y", a + builder.input("b", DType::kF32, {"m"}));
  const Model model = compile(std::move(builder).build());
  const auto count = [](int64_t n) { return testing::tabulate({n}, [](int64_t i) { return i; }); };
  std::vector<std::jthread> threads;
  for (int64_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      const Tensor b = count(thread + 2);
      EXPECT_TRUE(model.run({{"a", count(1)}, {"b", b}}).front() == b);
    });
  }
  threads.clear();
  EXPECT_EQ(model.stats().compilations, 2);
}

TEST(EightThreads, GetTheSameBitsForMixedShapes) {
  const Model model = two_layers();
  const std::vector<int64_t> counts = {0, 1, 3, 50, 257, 600};
  std::vector<std::vector<Tensor>> expected;
  for (const int64_t count : counts) expected.push_back(model.run(rows(count)));

  std::vector<std::jthread> threads;
  for (std::size_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      // Some have loaded their own meanwhile.
      const Model mine = thread < 6 ? model : two_layers();
      for (std::size_t turn = thread; turn < thread + 120; ++turn) {
        const std::size_t which = turn % counts.size();
        EXPECT_TRUE(mine.run(rows(counts[which])) == expected[which]);
        if (turn % 40 == 0) mine.release_memory();
      }
    });
  }
}

TEST(RunLimits, StopARunWithAnErrorOfResources) {
  const Model model = two_layers();
  const CancelToken token;
  token.cancel();
  for (const RunLimits& limits :
       {RunLimits{.cancel = token}, RunLimits{.deadline = std::chrono::steady_clock::now()}}) {
    EXPECT_THAT(
        [&] { return model.run(rows(4), {}, nullptr, limits); },
        ::testing::Throws<Error>(::testing::Property(&Error::kind, Error::Kind::kResources)));
  }
  EXPECT_EQ(model.run(rows(4)).front().size(), 4 * 96);
}

}  // namespace
}  // namespace cinter
