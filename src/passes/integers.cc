#include "passes/integers.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "base/dim_bounds.h"
#include "base/tensor.h"
#include "fusion/contraction.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/contraction.h"

namespace cinter::passes {
namespace {

using namespace ops;
using enum DType;

bool is_view(Value x) { return x.producer() && cinter::is_view(*x.producer()); }

// ---- The values that an integer may take ----

Range range_of(DType dtype) {
  return {Scalar::lowest(dtype).to_int(), Scalar::highest(dtype).to_int()};
}
bool within(const Range& a, const Range& b) { return b.lo <= a.lo && a.hi <= b.hi; }
Range hull(const Range& a, const Range& b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

/// Whether an i32 holds every value of `dtype`.
bool is_short(DType dtype) {
  return is_integer(arithmetic_type(dtype)) && (size_of(dtype) < 4 || dtype == kI32);
}

/// `x` has a short dtype. It looks back over at most so many ops.
Range bounds(Value x, int steps = 12) {
  constexpr int64_t kMostScanned = 1 << 16;
  const Range whole = range_of(x.dtype());
  if (const auto* constant = x.from<op::Constant>()) {
    const Tensor& tensor = constant->value;
    if (tensor.size() == 0 || tensor.size() > kMostScanned) return whole;
    Range range{whole.hi, whole.lo};
    for (int64_t i = 0; i < tensor.size(); ++i)
      range = hull(range, {element(tensor, i).to_int(), element(tensor, i).to_int()});
    return range;
  }
  if (steps == 0) return whole;
  const auto of = [&](int operand) { return bounds(x.operand(operand), steps - 1); };
  Range range = whole;
  if (is_view(x) || (x.from<op::Cast>() && is_short(x.operand(0).dtype()))) range = of(0);
  if (x.from<op::Pad>()) range = hull(of(0), of(1));
  if (applies(x.producer(), ScalarOp::kSub)) {
    const Range a = of(0);
    const Range b = of(1);
    range = {a.lo - b.hi, a.hi - b.lo};
  }
  return within(range, whole) ? range : whole;
}

// ---- Scales ----

/// Both have the shape of their matmul.
struct Scaled {
  Value integers;
  Value scale;
};

std::optional<Scaled> factor(Value x) {
  if (x.from<op::Transpose>() || x.from<op::Reshape>() || x.from<op::Broadcast>()) {
    const std::optional<Scaled> inner = factor(x.operand(0));
    if (!inner) return std::nullopt;
    const auto viewed = [&](Value y) { return x.builder().emit(x.producer()->op, {y}); };
    return Scaled{viewed(inner->integers), viewed(inner->scale)};
  }
  if (!applies(x.producer(), ScalarOp::kMul)) return std::nullopt;
  const Value steps = x.operand(0);
  if (!steps.from<op::Cast>() || !is_short(steps.operand(0).dtype())) return std::nullopt;
  return Scaled{cast(steps.operand(0), kI32), x.operand(1)};
}

/// `scale` with one place on each of `axes`, or an absent value if it varies along them.
Value once_along(Value scale, const Axes& axes) {
  for (const int64_t axis : axes) {
    const Dim length = scale.shape()[axis];
    if (!cinter::repeats_along(scale.builder().program(), scale.id(), static_cast<int>(axis),
                               length))
      return {};
  }
  const Value base(&scale.builder(), cinter::behind_views(scale.builder().program(), scale.id()));
  if (base.type().size() == 1) return reshape(base, Shape(scale.rank(), 1));
  for (const int64_t axis : axes) {
    if (!provably_le(1, scale.shape()[axis])) return {};
    scale = slice(scale, axis, 0, 1);
  }
  return scale;
}

// ---- Words ----

/// What to add to `x` to make it a u8, or an absent value.
Value offset_to_u8(Value x) {
  const auto number = [&](int64_t value) {
    return scalar(x.builder(), Scalar::from_int(kI32, value));
  };
  if (const Range range = bounds(x); range.hi - range.lo <= 255) return number(-range.lo);
  // A zero point that only a run knows.
  while (is_view(x) || (x.from<op::Pad>() && within(bounds(x.operand(1)), {0, 0})))
    x = x.operand(0);
  if (!applies(x.producer(), ScalarOp::kSub) || x.dtype() != kI32) return {};
  Value zero = x.operand(1);
  while (is_view(zero)) zero = zero.operand(0);
  const Range both = hull(bounds(x.operand(0)), bounds(zero));
  if (zero.type().size() != 1 || both.hi - both.lo > 255) return {};
  return reshape(zero, {}) + number(-both.lo);
}

/// Cuts `axis` into `terms` stretches, and gives each a part of the words. Any order of the terms
/// would do, and this one needs no shuffle.
Value as_words(Value x, int axis, int terms) {
  const int bits = 32 / terms;
  const Dim length = ceil_div(x.shape()[axis], terms);
  std::vector<Padding> padding(x.rank());
  padding[axis].high = length * terms - x.shape()[axis];
  if (padding[axis].high != 0) x = pad(x, padding, scalar_like(x, 0));
  Value words;
  for (int term = 0; term < terms; ++term) {
    Value part = cast(slice(x, axis, length * term, length), kI32);
    part = part & scalar_like(part, (1 << bits) - 1);
    words = term == 0 ? part
                      : words | apply(ScalarOp::kShiftLeft, {part, scalar_like(part, term * bits)});
  }
  return words;
}

/// The same for the channels of each group.
Value channels_as_words(Value x, int64_t groups, int terms) {
  if (groups == 1) return as_words(x, x.rank() - 1, terms);
  Shape shape = x.shape();
  shape.back() = groups;
  shape.push_back(floor_div(x.shape().back(), groups));
  const Value words = as_words(reshape(x, shape), x.rank(), terms);
  shape.pop_back();
  shape.back() *= words.shape().back();
  return reshape(words, shape);
}

bool has_padding(const Node& node) {
  const auto* convolution = node.as<op::Convolution>();
  return convolution && std::ranges::any_of(convolution->windows, [](const op::Window& w) {
           return w.low != 0 || w.high != 0 || w.input_dilation != 1;
         });
}

}  // namespace

Program multiply_as_integers(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (kind_of(node.op) != OpKind::kContraction || program.type(node.operands[0]).dtype != kF32 ||
        program.type(node.results[0]).dtype != kF32 || !fusion::is_gemm(program, node))
      return {};
    const std::optional<Scaled> a = factor(rewriter[node.operands[0]]);
    const std::optional<Scaled> b = factor(rewriter[node.operands[1]]);
    if (!a || !b) return {};
    const Contraction matmul(program, node);
    const auto most = [](Value x) {
      const Range range = bounds(x);
      return static_cast<double>(std::max(-range.lo, range.hi));
    };
    if (!matmul.terms.is_constant() ||
        most(a->integers) * most(b->integers) * static_cast<double>(matmul.terms.value()) >
            std::numeric_limits<std::int32_t>::max())
      return {};
    const Value left = once_along(a->scale, matmul.left_axes);
    const Value right = once_along(b->scale, matmul.right_axes);
    if (!left || !right) return {};
    const Value sums = matmul.of(a->integers, b->integers, kI32);
    return cast(sums, kF32) * matmul.by_column(right) * left;
  });
}

Program multiply_words(const Program& program, const Target& target) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (target.word_terms == 1 || kind_of(node.op) != OpKind::kContraction ||
        program.type(node.results[0]).dtype != kI32 ||
        fusion::multiply_of(node) != ScalarOp::kMul || !fusion::is_gemm(program, node))
      return {};
    const Value a = rewriter[node.operands[0]];
    const Value b = rewriter[node.operands[1]];
    if (!is_short(a.dtype()) || !within(hull(bounds(a), bounds(b)), range_of(kI16))) return {};
    const Contraction matmul(program, node);
    const auto in_words = [&](Value left, ScalarOp multiply) {
      const int terms = terms_in(multiply);
      const Value words = channels_as_words(left, fusion::groups_of(node), terms);
      return matmul.of(words, as_words(b, b.rank() - 2, terms), kI32, multiply);
    };
    const bool has_quads =
        target.word_terms == 4 && within(bounds(b), range_of(kI8)) && !has_padding(node);
    const Value offset = has_quads ? offset_to_u8(a) : Value();
    if (!offset) return in_words(a, ScalarOp::kDotPairs);
    // Should the sums wrap on the way, they wrap back here.
    const Value totals = matmul.by_column(sum(cast(b, kI32), matmul.right_axes, kKeepDims));
    return in_words(cast(a, kI32) + offset, ScalarOp::kDotQuads) - totals * offset;
  });
}

}  // namespace cinter::passes
