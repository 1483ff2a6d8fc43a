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

/// A dequantised operand, as `integers * scale`.
struct Scaled {
  Value integers;
  Value scale;  ///< Of the same rank.
};

/// Nothing unless `x` is dequantised integers, with one scale for all its places along `axes`.
std::optional<Scaled> factor(Value x, const Axes& axes) {
  const auto* o = x.from<op::Dequantize>();
  if (!o || o->block > 1 || o->bits != 0 || !is_short(x.operand(0).dtype())) return std::nullopt;
  const Value given = x.operand(1);
  const Value scale = given.rank() == 0 ? reshape(given, Shape(x.rank(), 1)) : given;
  if (std::ranges::any_of(axes, [&](int64_t axis) { return scale.shape()[axis] != 1; }))
    return std::nullopt;
  const Value integers = cast(x.operand(0), kI32);
  if (x.producer()->operands.size() == 2) return Scaled{integers, scale};
  if (!is_short(x.operand(2).dtype())) return std::nullopt;
  return Scaled{integers - cast(x.operand(2), kI32), scale};
}

// ---- Instructions ----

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

/// `x` with zeros after its places along `axis`, up to a multiple of `k`.
Value padded_to(Value x, int axis, int k) {
  std::vector<Padding> padding(x.rank());
  padding[axis].high = ceil_div(x.shape()[axis], k) * k - x.shape()[axis];
  return padding[axis].high == 0 ? x : pad(x, padding, scalar_like(x, 0));
}

/// The same for the channels of each group.
Value channels_padded_to(Value x, int64_t groups, int k) {
  if (groups == 1) return padded_to(x, x.rank() - 1, k);
  Shape shape = x.shape();
  shape.back() = groups;
  shape.push_back(floor_div(x.shape().back(), groups));
  const Value padded = padded_to(reshape(x, shape), x.rank(), k);
  shape.pop_back();
  shape.back() *= padded.shape().back();
  return reshape(padded, shape);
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
    const Contraction matmul(program, node);
    const std::optional<Scaled> a = factor(rewriter[node.operands[0]], matmul.left_axes);
    const std::optional<Scaled> b = factor(rewriter[node.operands[1]], matmul.right_axes);
    if (!a || !b) return {};
    const auto most = [](Value x) {
      const Range range = bounds(x);
      return static_cast<double>(std::max(-range.lo, range.hi));
    };
    if (!matmul.terms.is_constant() ||
        most(a->integers) * most(b->integers) * static_cast<double>(matmul.terms.value()) >
            std::numeric_limits<std::int32_t>::max())
      return {};
    const Value sums = matmul.of(a->integers, b->integers, kI32);
    return cast(sums, kF32) * matmul.by_column(b->scale) * a->scale;
  });
}

Program narrow_integer_matmuls(const Program& program, const Target& target) {
  const std::vector<bool> fixed = find_fixed_values(program);
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (kind_of(node.op) != OpKind::kContraction || program.type(node.results[0]).dtype != kI32 ||
        !fusion::is_gemm(program, node))
      return {};
    const Value a = rewriter[node.operands[0]];
    const Value b = rewriter[node.operands[1]];
    if (!is_short(a.dtype()) || !is_short(b.dtype())) return {};
    const auto holds = [](DType dtype, Value x) { return within(bounds(x), range_of(dtype)); };
    const Contraction matmul(program, node);
    for (const MmaInstruction* row : target.instructions) {
      if (row->sum != kI32 || !holds(row->b, b)) continue;
      const auto multiply = [&](Value left) {
        return matmul.of(channels_padded_to(cast(left, row->a), fusion::groups_of(node), row->k),
                         padded_to(cast(b, row->b), b.rank() - 2, row->k), kI32);
      };
      if (holds(row->a, a)) return multiply(a);
      // A convolution's own padding would miss the offset.
      const Value offset = row->a == kU8 && !has_padding(node) ? offset_to_u8(a) : Value();
      if (!offset) continue;
      // Should the sums wrap on the way, they wrap back here.
      const Value totals = matmul.by_column(sum(cast(b, kI32), matmul.right_axes, kKeepDims));
      return multiply(cast(a, kI32) + offset) - totals * offset;
    }
    for (const DType narrow : {kI8, kI16}) {
      if (fixed[node.operands[1]] && is_integer(a.dtype()) && holds(narrow, b))
        return matmul.of(a, cast(b, narrow), kI32);
    }
    return {};
  });
}

}  // namespace cinter::passes
