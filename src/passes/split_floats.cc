#include "passes/split_floats.h"

#include <cmath>
#include <span>

#include "cost/split_floats.h"
#include "fusion/contraction.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/contraction.h"
#include "passes/narrow_operands.h"

namespace cinter::passes {
namespace {

using namespace ops;
using enum DType;

/// Matrix units count a subnormal as zero. Scaled by this, no part of a normal number is one.
constexpr double kScale = 1 << 24;

/// `x` is `high + (middle + low) / kScale`.
struct Parts {
  explicit Parts(Value x) {
    const auto rounded = [](Value y) { return cast(cast(y, kBF16), kF32); };
    high = rounded(x);
    const Value rest = (x - high) * kScale;
    middle = rounded(rest);
    low = rounded(rest - middle);
  }

  Value high;
  Value middle;
  Value low;
};

/// The small products are added first, so that the last addition is the only one that counts.
Value sum_of_products(const Contraction& matmul, const Parts& x, const Parts& w) {
  const auto product = [&](Value a, Value b) { return matmul.of(a, b, kF32); };
  Value sum = product(x.middle, w.middle) * (1 / kScale);
  sum = sum + product(x.high, w.low);
  sum = sum + product(x.low, w.high);
  sum = sum + product(x.high, w.middle);
  sum = sum + product(x.middle, w.high);
  return sum * (1 / kScale) + product(x.high, w.high);
}

/// `fast`, and the direct sum wherever that is not finite. A dot is a pointwise convolution.
Value mended(Value fast, const Node& node, Value x, Value w) {
  const auto* convolution = node.as<op::Convolution>();
  const Windows windows = convolution ? convolution->windows : Windows(x.rank() - 2);
  if (!convolution) w = unsqueeze(w, axes_from(0, x.rank() - 2));
  return x.builder().emit(op::MaskedConvolution{windows}, {x, w, ~less(abs(fast), HUGE_VAL), fast});
}

}  // namespace

Program split_floats(const Program& program, const Target& target) {
  const std::vector<bool> fixed = find_fixed_values(program);
  return rewrite(program, [&](Node node, Rewriter& rewriter) -> Value {
    if (kind_of(node.op) != OpKind::kContraction || !fusion::is_gemm(program, node) ||
        fusion::groups_of(node) != 1 || fixed[node.operands[0]] || !fixed[node.operands[1]] ||
        fusion::is_dequantized_on_load(program, node.operands[1]))
      return {};
    Value x = rewriter[node.operands[0]];
    const Value w = rewriter[node.operands[1]];
    const auto& [dtype, result] = program.type(node.results[0]);
    const auto* dot = node.as<op::Dot>();
    if (dtype != kF32 || x.dtype() != kF32 || w.dtype() != kF32 || x.rank() < 2 ||
        (dot && dot->batch_rank > 0))
      return {};
    const MmaInstruction* direct = float_instruction_for(x, w, target);
    const Dim rows = product(std::span(result).first(result.size() - 1));
    if (!direct || !cost::splitting_pays(rows, x.type().size(), w.shape(), *direct, target))
      return {};

    // Its padding holds zeros, which an infinite weight makes NaN.
    if (auto* convolution = std::get_if<op::Convolution>(&node.op)) {
      if (const auto pad = take_padding(*convolution))
        x = x.builder().emit(*pad, {x, scalar_like(x, 0)});
    }
    return mended(sum_of_products(Contraction(program, node), Parts(x), Parts(w)), node, x, w);
  });
}

}  // namespace cinter::passes
