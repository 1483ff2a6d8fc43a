#include <gmock/gmock.h>

#include "base/refusal.h"
#include "schedule/random_schedule.h"

namespace cinter::te {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// Gives how often each primitive was applied.
std::map<std::string, int> try_seeds(unsigned first, unsigned count, const std::string& target) {
  std::map<std::string, int> applied;
  for (unsigned seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(seed);
    testing::RandomExpression random(seed);
    Schedule schedule({random.result()});
    random.shuffle(schedule, target == "cuda" || target == "opencl");
    const loop::Function function = random.lower(schedule);
    try {
      EXPECT_EQ(random.run(function, target), random.expected()) << to_string(function);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("a GPU's thread can't hold"));
      continue;
    }
    for (const auto& [name, times] : random.applied) applied[name] += times;
  }
  return applied;
}

TEST(RandomSchedules, ChangeNoResult) {
  const std::map<std::string, int> applied = try_seeds(0, 200, "cpu");
  EXPECT_EQ(applied.size(), 13);
  for (const auto& [name, times] : applied) EXPECT_GE(times, 10) << name;
}

TEST(RandomSchedules, ChangeNoResultInC) { EXPECT_EQ(try_seeds(200, 30, "c").size(), 13); }

TEST(RandomSchedules, ChangeNoResultOnADevice) {
  EXPECT_GE(try_seeds(300, 20, "opencl")["bind"], 10);
  EXPECT_GE(try_seeds(320, 60, "cuda")["bind"], 30);
}

/// c[i, j] = sum over k of (a[i, k] + a[i, k + 1]) * b[k, j], where the sum in brackets is a stage.
struct Product {
  explicit Product(const Dim& rows) : rows(rows) {}

  [[nodiscard]] loop::Function lowered(Schedule& schedule) const {
    return lower(schedule, "product", {a, b, c});
  }

  Dim rows;
  Symbol k = Symbol::index("k", 11);
  Tensor a = placeholder("a", {DType::kF32, {rows, 12}});
  Tensor b = placeholder("b", {DType::kF32, {11, 21}});
  Tensor pairs = compute("pairs", {rows, 11},
                         [&](const Dim& i, const Dim& d) { return a(i, d) + a(i, d + 1); });
  Tensor c = compute("c", {rows, 21},
                     [&](const Dim& i, const Dim& j) { return sum(pairs(i, k) * b(k, j), {k}); });
  Symbol i = c->axes[0];
  Symbol j = c->axes[1];
};

TEST(Schedule, AProducerTakesJustItsTile) {
  const Product p(600);
  Schedule schedule({p.c});
  Stage& c = schedule[p.c];
  const auto [rows, columns] = c.tile(p.i, p.j, 6, 16);
  c.reorder({p.k, rows.inner, columns.inner});
  c.parallel(rows.outer).unroll(rows.inner).vectorize(columns.inner).cache_write(p.k);
  schedule[p.pairs].compute_at(c, rows.outer);
  const std::string loops = to_string(p.lowered(schedule));
  EXPECT_THAT(loops, HasSubstr("scratch pairs: f32[66]"));
  EXPECT_THAT(loops, HasSubstr("registers c_tile: f32[96]"));
  EXPECT_THAT(loops, Not(HasSubstr("unrolled i0i < 5")));
}

TEST(Schedule, ASweepOfPrefetchesStaysInsideItsBuffer) {
  const auto loops_for = [](int64_t ahead) {
    const Tensor x = placeholder("x", {DType::kF32, {100}});
    const Tensor y = compute("y", {10}, [&](const Dim& i) { return x(i); });
    Schedule schedule({y});
    schedule[y].prefetch(y->axes[0], x, y->axes[0] + ahead);
    return to_string(lower(schedule, "copy", {x, y}));
  };
  EXPECT_NE(loops_for(89), loops_for(90));
  EXPECT_EQ(loops_for(500), loops_for(90));
}

TEST(Schedule, AnIllegalScheduleIsRefusedWithTheReason) {
  const Product p(Symbol("m"));
  const auto expect_refused = [&](const char* reason, const auto& apply) {
    const std::string message = refusal([&] {
      Schedule schedule({p.c});
      apply(schedule, schedule[p.c]);
      return p.lowered(schedule);
    });
    EXPECT_THAT(message, HasSubstr(reason));
  };
  expect_refused("rfactor it first", [&](Schedule&, Stage& c) { c.parallel(p.k); });
  expect_refused("rfactor it first", [&](Schedule&, Stage& c) { c.bind(p.k, GpuAxis::kThread); });
  expect_refused("not outermost", [&](Schedule&, Stage& c) { c.parallel(p.j); });
  expect_refused("not innermost", [&](Schedule&, Stage& c) { c.vectorize(p.j); });
  expect_refused("split it first", [&](Schedule&, Stage& c) { c.unroll(p.i); });
  expect_refused("another way", [&](Schedule&, Stage& c) { c.unroll(p.j).vectorize(p.j); });
  expect_refused("both reduce", [&](Schedule&, Stage& c) { c.fuse(p.j, p.k); });
  expect_refused("by 0", [&](Schedule&, Stage& c) { c.split(p.j, 0); });
  expect_refused("has no loop", [&](Schedule&, Stage& c) { c.unroll(c.split(p.j, 2).whole); });
  expect_refused("not reduce", [&](Schedule&, Stage& c) { c.cache_write(p.j); });
  expect_refused("not reduce", [&](Schedule& s, Stage&) { s.rfactor(p.c, p.j); });
  expect_refused("is a reduction", [&](Schedule& s, Stage&) { s.compute_inline(p.c); });
  expect_refused("does not read", [&](Schedule& s, Stage&) { s.cache_read(p.a, {p.c}); });
  expect_refused("come after it",
                 [&](Schedule& s, Stage& c) { c.compute_at(s[p.pairs], p.pairs->axes[0]); });
  expect_refused("can't store", [&](Schedule&, Stage& c) { c.bind(p.b); });
  expect_refused("is inlined", [&](Schedule& s, Stage&) {
    Stage& pairs = s[p.pairs];
    s.compute_inline(p.pairs);
    pairs.unroll(p.pairs->axes[1]);
  });
  expect_refused("already runs in one", [&](Schedule& s, Stage& c) {
    s[p.pairs]
        .compute_at(c.bind(p.j, GpuAxis::kThread), p.j)
        .bind(p.pairs->axes[1], GpuAxis::kThread);
  });
}

}  // namespace
}  // namespace cinter::te
