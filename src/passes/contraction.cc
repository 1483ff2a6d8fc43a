#include "passes/contraction.h"

#include <algorithm>
#include <utility>

#include "base/overloaded.h"
#include "ops/ops.h"

namespace cinter::passes {

Contraction::Contraction(const Program& program, const Node& node)
    : terms(1), op_(node.op), rank_(program.type(node.results[0]).rank()) {
  const auto* convolution = node.as<op::Convolution>();
  if (!convolution) batch_rank_ = node.as<op::Dot>()->batch_rank;
  const auto is_pointwise = [](const op::Window& window) { return window == op::Window(); };
  const bool by_row = !convolution || std::ranges::all_of(convolution->windows, is_pointwise);
  left_axes = ops::axes_from(by_row ? rank_ - 1 : 1, rank_);
  const Shape& weights = program.type(node.operands[1]).shape;
  right_axes = ops::axes_from(batch_rank_, static_cast<int>(weights.size()) - 1);
  for (const int64_t axis : right_axes) terms *= weights[axis];
}

Value Contraction::of(Value left, Value right, DType accumulator) const {
  Op op = op_;
  match(op, [&](auto& o) {
    if constexpr (requires { o.accumulator; }) o.accumulator = accumulator;
  });
  return left.builder().emit(op, {left, right});
}

Value Contraction::by_column(Value x) const {
  Shape shape(x.shape().begin(), x.shape().begin() + batch_rank_);
  shape.resize(rank_ - 1, 1);
  shape.push_back(x.shape().back());
  return ops::reshape(x, shape);
}

std::optional<op::Pad> take_padding(op::Convolution& convolution) {
  const std::size_t rank = convolution.windows.size() + 2;
  const op::Pad none{Shape(rank), Shape(rank), std::vector<int64_t>(rank)};
  op::Pad pad = none;
  for (std::size_t axis = 1; axis + 1 < rank; ++axis) {
    op::Window& window = convolution.windows[axis - 1];
    pad.low[axis] = std::exchange(window.low, 0);
    pad.high[axis] = std::exchange(window.high, 0);
    pad.interior[axis] = std::exchange(window.input_dilation, 1) - 1;
  }
  return pad == none ? std::nullopt : std::optional(pad);
}

}  // namespace cinter::passes
