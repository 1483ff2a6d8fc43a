// Run an int8 matmul on a matrix instruction, with its weights packed to suit.

#include <algorithm>

#include "lesson.h"

using namespace cinter;

// NOLINTNEXTLINE(bugprone-exception-escape): an error ends the lesson with its message.
int main() {
  constexpr int64_t kM = 12;
  constexpr int64_t kN = 32;
  constexpr int64_t kK = 64;
  constexpr int64_t kTerms = 4;  // vpdpbusd adds four products of a u8 and an i8 to each i32.

  const te::Tensor a = te::placeholder("a", {DType::kU8, {kM, kK}});
  const te::Tensor b = te::placeholder("b", {DType::kI8, {kK, kN}});
  // The instruction reads a column's four terms side by side, so the weights are packed first.
  const te::Tensor packed =
      te::compute("packed", {kK / kTerms, kN, kTerms},
                  [&](const Dim& p, const Dim& j, const Dim& t) { return b(p * kTerms + t, j); });
  const Symbol k = Symbol::index("k", kK);
  const te::Tensor c = te::compute("c", {kM, kN}, [&](const Dim& i, const Dim& j) {
    const loop::Expr weight = packed(floor_div(k, kTerms), j, mod(k, kTerms));
    return te::sum(loop::cast(a(i, k), DType::kI32) * loop::cast(weight, DType::kI32), {k});
  });

  // A register tile of 6 by 16, as in lesson 5. Its two innermost loops are the instruction's.
  te::Schedule schedule({c});
  te::Stage& stage = schedule[c];
  const te::Split rows = stage.split(c->axes[0], 6);
  const te::Split columns = stage.split(c->axes[1], 16);
  const te::Split terms = stage.split(k, kTerms);
  stage.reorder({columns.outer, rows.outer, terms.outer, rows.inner, terms.inner, columns.inner});
  stage.unroll(rows.inner).cache_write(terms.outer).tensorize(terms.inner, "vpdpbusd");
  const loop::Function function = te::lower(schedule, "matmul", {a, b, c});
  std::cout << to_string(function);
  check(to_string(function).find("mma vpdpbusd") != std::string::npos);

  // On a CPU that lacks the instruction, the loops under `mma` run instead.
  ExecutionEngine engine;
  engine.link(Module({function}));
  const Tensor left(DType::kU8, {kM, kK});
  const Tensor right(DType::kI8, {kK, kN});
  const Tensor result(DType::kI32, {kM, kN});
  std::ranges::fill(left.elements<std::uint8_t>(), 200);
  std::ranges::fill(right.elements<std::int8_t>(), -100);
  engine.function("matmul")(left, right, result);
  check(std::ranges::count(result.elements<std::int32_t>(), 200 * -100 * kK) == kM * kN);
}
