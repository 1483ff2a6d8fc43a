#include "passes/integers.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "fusion/contraction.h"
#include "graph/rewriter.h"
#include "ops/ops.h"
#include "passes/contraction.h"
#include "passes/ranges.h"

namespace cinter::passes {
namespace {

using namespace ops;
using enum DType;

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

}  // namespace

Program multiply_as_integers(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (kind_of(node.op) != OpKind::kContraction || program.type(node.operands[0]).dtype != kF32 ||
        program.type(node.results[0]).dtype != kF32 ||
        (node.as<op::Dot>() && !fusion::is_gemm(program, node)))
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
    // `fma_ftz` marks arithmetic as a matmul's own, whose last bits later passes may change.
    const Value floats = cast(sums, kF32);
    return apply(ScalarOp::kFmaFtz,
                 {floats, matmul.by_column(b->scale), scalar_like(floats, -0.0)}) *
           a->scale;
  });
}

}  // namespace cinter::passes
