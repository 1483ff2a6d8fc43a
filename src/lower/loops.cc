#include "lower/loops.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "base/dim_bounds.h"
#include "base/rounding.h"

namespace cinter::lower {
namespace {

using loop::Block;
using loop::Buffer;
using loop::Expr;
using loop::LoopKind;

Block loop_of(LoopKind kind, std::string name, const Dim& extent, const Body& body, int width = 0) {
  const Symbol index = Symbol::index(std::move(name), extent);
  return {{loop::For{index, kind, width, body(index)}}};
}

}  // namespace

Block operator+(Block first, Block second) {
  std::ranges::move(second, std::back_inserter(first));
  return first;
}

Block serial(std::string name, const Dim& extent, const Body& body) {
  return extent == 1 ? body(0) : loop_of(LoopKind::kSerial, std::move(name), extent, body);
}

Block parallel(std::string name, const Dim& extent, const Body& body) {
  return loop_of(LoopKind::kParallel, std::move(name), extent, body);
}

Block unrolled(std::string name, int64_t extent, const Body& body) {
  return extent == 1 ? body(0) : loop_of(LoopKind::kUnrolled, std::move(name), extent, body);
}

Block threads(int64_t width, const Dim& extent, const Body& body) {
  return loop_of(LoopKind::kThread, "thread", extent, body, static_cast<int>(width));
}

Block vectorized(int64_t width, const Dim& extent, const Body& body) {
  return loop_of(LoopKind::kVector, "lane", extent, body, static_cast<int>(width));
}

Block in_vectors(int64_t width, int64_t extent, const Body& body) {
  return copies(divide_up(extent, width), [&](int64_t i) {
    return vectorized(width, std::min(width, extent - i * width),
                      [&](const Dim& lane) { return body(i * width + lane); });
  });
}

Block across(const Dim& extent, DType dtype, const Target& target, const Body& body) {
  if (extent == 0) return {};
  if (target.gpu) {
    constexpr int kThreads = 128;
    return loop_of(LoopKind::kSerial, "round", ceil_div(extent, kThreads), [&](const Dim& round) {
      const Body one = [&](const Dim& thread) { return body(round * kThreads + thread); };
      return threads(kThreads, min(extent - round * kThreads, kThreads), one);
    });
  }
  if (extent == 1) return body(0);
  const auto longest = static_cast<std::uint64_t>(std::max<int64_t>(range_of(extent).hi, 2));
  const auto lanes =
      static_cast<int64_t>(std::bit_ceil(std::min<std::uint64_t>(target.lanes(dtype), longest)));
  const auto vector = [&](const Dim& number, const Dim& active) {
    return vectorized(lanes, active, [&](const Dim& lane) { return body(number * lanes + lane); });
  };
  const Dim full = floor_div(extent, lanes);
  const Dim left = min(extent - full * lanes, lanes);
  return (full == 0 ? Block()
                    : serial("vector", full, [&](const Dim& i) { return vector(i, lanes); })) +
         (left == 0 ? Block() : vector(full, left));
}

Block in_strips(const Dim& extent, const Dim& strip,
                const std::function<Block(const Dim&, const Dim&)>& body) {
  if (provably_le(extent, strip)) return body(0, extent);
  return parallel("strip", max(ceil_div(extent, strip), 1),
                  [&](const Dim& i) { return body(i * strip, min(extent - i * strip, strip)); });
}

Block copies(int64_t count, const std::function<Block(int64_t)>& body) {
  Block all;
  for (int64_t i = 0; i < count; ++i) all = std::move(all) + body(i);
  return all;
}

Block when_at_most(const Dim& a, const Dim& b, Block body, Block otherwise) {
  if (provably_le(a, b)) return body;
  return {{loop::If{b - a, std::move(body), std::move(otherwise)}}};
}

Block when(const Expr& condition, Block body, Block otherwise) {
  const Symbol holds = Symbol::index("holds", 2);
  return {{loop::Bind{holds,
                      loop::cast(condition, DType::kI64),
                      {{loop::If{Dim(holds) - 1, std::move(body), std::move(otherwise)}}}}}};
}

Buffer registers(std::string name, DType dtype, int64_t size) {
  return std::make_shared<const loop::Array>(std::move(name), Type{dtype, {size}},
                                             loop::Array::Memory::kRegisters);
}

Buffer scratch(std::string name, DType dtype, const Dim& size) {
  const auto array = std::make_shared<loop::Array>(std::move(name), Type{dtype, {size}},
                                                   loop::Array::Memory::kScratch);
  array->padded = true;
  return array;
}

Block allocating(const std::vector<Buffer>& arrays, Block body) {
  for (const Buffer& array : std::views::reverse(arrays))
    body = {{loop::Allocate{array, std::move(body)}}};
  return body;
}

Expr at(const Buffer& array, const Dim& index) { return loop::load(array, {index}); }

Block assign(const Buffer& array, const Dim& index, const Expr& value) {
  return {{loop::Store{array, index, value, std::nullopt}}};
}

Block accumulate(const Buffer& array, const Dim& index, const Expr& value, ScalarOp combiner) {
  return {{loop::Store{array, index, value, combiner, combiner == ScalarOp::kAdd}}};
}

Block fill(const Buffer& array, double value, int64_t width) {
  return in_vectors(width, array->type.size().value(), [&](const Dim& i) {
    return assign(array, i, loop::constant(array->type.dtype, value));
  });
}

Block prefetch(const Expr& formula, int64_t ahead) {
  bool binds = false;
  visit(formula, [&](const Expr& expr) { binds |= expr.as<loop::Let>() != nullptr; });
  if (binds) return {};
  Block fetches;
  for (const auto& [buffer, indices] : loop::loads_in(formula))
    fetches.push_back({loop::Prefetch{buffer, indices[0] + ahead / size_of(buffer->type.dtype)}});
  return fetches;
}

Dim one_if_at_most(const Dim& a, const Dim& b) {
  if (provably_le(a, b)) return 1;
  return provably_le(b + 1, a) ? 0 : min(max(b + 1 - a, 0), 1);
}

}  // namespace cinter::lower
