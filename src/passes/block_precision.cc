#include "passes/block_precision.h"

#include <array>

#include "ops/convert.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

using namespace ops;
using enum DType;

Value nearest(Value x) { return apply(ScalarOp::kRound, {x}); }

/// For `blocks` of [rows, blocks, terms]. Each sum is of whole numbers, and so is exact in any
/// order: the interpreter and every kernel choose the same scale.
Value searched_scales(Value blocks) {
  constexpr std::array kLevels = {7.0F, 7.3F, 7.6F, 7.9F, 8.2F, 8.5F, 8.8F, 9.1F};
  constexpr double kSteps = 1024;
  Builder& builder = blocks.builder();
  const Tensor table(kF32, {kLevels.size(), 1});
  std::ranges::copy(kLevels, table.elements<float>().begin());

  const Value highest = maximum(reduce_max(blocks, {2}, kKeepDims), 1e-30);
  const Value lowest = reduce_min(blocks, {2}, kKeepDims);
  const Value extreme = where(less(highest, -lowest), lowest, highest);
  const Value shares = unsqueeze(blocks * (-1 / extreme), {2});
  const Value codes = clip(nearest(shares * builder.constant(table)), -8, 7);
  // Large weights matter more. On SmolLM2-360M, the divergence from f32 is 0.143 with this, 0.165
  // with equal importance, and 0.168 with no search.
  const Value weighted = codes * nearest(shares * shares * 27 + 4);
  const Value products = sum(weighted * nearest(shares * kSteps), {3});
  const Value fitted = products / maximum(sum(weighted * codes, {3}), 1);
  const Value gains = fitted * products;
  const Value best =
      reduce_max(where(equal(gains, reduce_max(gains, {2}, kKeepDims)), fitted, 0), {2});
  return maximum(best, 1) * squeeze(extreme, {2}) * (-1 / kSteps);
}

}  // namespace

Value quantized_by_blocks(Value weights, int bits) {
  Builder& builder = weights.builder();
  const auto stored = [&](Value x) { return builder.emit(op::Materialize{}, {x}); };
  const Dim rows = weights.shape()[0];
  const Dim terms = weights.shape()[1];
  const Value blocks = reshape(weights, {rows, floor_div(terms, kPrecisionBlock), kPrecisionBlock});
  const Value scales =
      cast(stored(cast(bits == 4 ? searched_scales(blocks) : block_scales(weights, kPrecisionBlock),
                       kBF16)),
           kF32);

  const double zero = 1 << (bits - 1);
  Value codes = clip(nearest(blocks / unsqueeze(scales, {2})), -zero, zero - 1) + zero;
  if (bits == 4) {
    const Value pairs = reshape(codes, {rows, floor_div(terms, 2), 2});
    codes = slice(pairs, 2, 0, 1) + slice(pairs, 2, 1, 1) * 16;
  }
  const Value bytes = stored(cast(reshape(codes, {rows, floor_div(terms * bits, 8)}), kU8));
  return dequantize_linear(bytes, scales, scalar_like(bytes, zero), {1, kPrecisionBlock}, bits % 8);
}

}  // namespace cinter::passes
