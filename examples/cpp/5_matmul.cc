// Schedule a matmul step by step, and race each step against the compiler's own kernel.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <tuple>

#include "lesson.h"

using namespace cinter;

namespace {

constexpr int64_t kSize = 512;

enum Step : std::uint8_t { kPlain, kReordered, kVectorized, kTiled, kPacked, kParallel };
constexpr std::array kNames = {"plain loops",   "reordered",    "vectorized",
                               "register tile", "packed panel", "parallel"};

/// c = a b, scheduled as far as `step`, in panels of `width` columns.
loop::Function matmul(Step step, int64_t width) {
  const te::Tensor a = te::placeholder("a", {DType::kF32, {kSize, kSize}});
  const te::Tensor b = te::placeholder("b", {DType::kF32, {kSize, kSize}});
  const Symbol k = Symbol::index("k", kSize);
  const te::Tensor c = te::compute("c", {kSize, kSize}, [&](const Dim& i, const Dim& j) {
    return te::sum(a(i, k) * b(k, j), {k});
  });
  te::Schedule schedule({c});
  te::Stage& stage = schedule[c];
  const Symbol& i = c->axes[0];
  const Symbol& j = c->axes[1];

  // Plain loops walk down a column of b. With j innermost, they read along its rows.
  if (step >= kReordered) stage.reorder({k, j});
  if (step >= kVectorized) {
    const te::Split columns = stage.split(j, width);
    stage.vectorize(columns.inner);
    if (step >= kTiled) {
      // Six rows of sums stay in registers for all of k, so each load of b serves six of them.
      const te::Split rows = stage.split(i, 6);
      stage.reorder({columns.outer, rows.outer, k, rows.inner, columns.inner});
      stage.unroll(rows.inner).cache_write(k);
    }
    if (step >= kPacked) {
      // A panel's rows lie far apart, and evict each other from the cache. A dense copy stays
      // there.
      const te::Tensor panel = schedule.cache_read(b, {c});
      schedule[panel].compute_at(stage, columns.outer);
      schedule[panel].vectorize(schedule[panel].split(panel->axes[1], width).inner);
    }
    if (step >= kParallel) stage.parallel(columns.outer);
  }
  return te::lower(schedule, "matmul", {a, b, c});
}

// Small integers, so that every order of summing gives the same bits.
struct Matrices {
  Tensor a = floats({kSize, kSize}, {1, -2, 3, 0, 2, -1, -3});
  Tensor b = floats({kSize, kSize}, {2, 1, -1, -3, 0});
  Tensor c = floats({kSize, kSize}, {0});
};

using Run = std::function<void()>;

Run scheduled(const Matrices& m, Step step, int64_t width) {
  ExecutionEngine engine;
  engine.link(Module({matmul(step, width)}));
  return [&m, kernel = engine.function("matmul")] { kernel(m.a, m.b, m.c); };
}

Run compiled(const Matrices& m, int threads) {
  Builder builder;
  const Value a = builder.input("a", DType::kF32, {kSize, kSize});
  builder.output("c", ops::matmul(a, builder.input("b", DType::kF32, {kSize, kSize})));
  return [&m, model = compile(builder.build(), {.threads = threads})] {
    std::ignore = model.run({{"a", m.a}, {"b", m.b}}, {{"c", m.c}});
  };
}

/// The best GFLOP/s of each. They take turns, so that a busy spell slows them all alike.
std::vector<double> race(const std::vector<Run>& runs) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> speeds(runs.size());
  for (int round = 0; round < 10; ++round) {
    for (std::size_t i = 0; i < runs.size(); ++i) {
      for (const auto end = Clock::now() + std::chrono::milliseconds(10); Clock::now() < end;) {
        const auto start = Clock::now();
        runs[i]();
        const std::chrono::duration<double, std::nano> time = Clock::now() - start;
        speeds[i] = std::max(speeds[i], 2.0 * kSize * kSize * kSize / time.count());
      }
    }
  }
  return speeds;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an error ends the lesson with its message.
int main() {
  const Matrices m;
  // A tile should fill the registers: 6 by 16 does on AVX2, and 6 by 64 on AVX-512. Try both.
  const std::vector<double> trial = race({scheduled(m, kPacked, 16), scheduled(m, kPacked, 64)});
  const int width = trial[0] > trial[1] ? 16 : 64;

  std::vector<Run> runs;
  for (int step = kPlain; step <= kParallel; ++step)
    runs.push_back(scheduled(m, Step(step), width));
  runs.push_back(compiled(m, /*threads=*/1));
  runs.push_back(compiled(m, /*threads=*/0));

  runs.back()();
  const Tensor expected = m.c.clone();
  for (const Run& run : runs) {
    std::ranges::fill(m.c.elements<float>(), -1);
    run();
    check(m.c == expected);
  }

  const std::vector<double> speeds = race(runs);
  std::printf("tiles of 6 by %-2d  GFLOP/s  of the compiler's kernel, on as many threads\n", width);
  for (int step = kPlain; step <= kParallel; ++step) {
    const double own = speeds.end()[step == kParallel ? -1 : -2];
    std::printf("%-16s %8.1f  %3.0f%% of %.1f\n", kNames[step], speeds[step],
                100 * speeds[step] / own, own);
  }
}
