#include "lower/views.h"

#include <span>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "lower/tile_shape.h"
#include "schedule/tensor_expr.h"

namespace cinter::lower {

bool is_view(const Node& node) {
  return node.as<op::Broadcast>() || node.as<op::Reshape>() || node.as<op::Transpose>() ||
         node.as<op::Slice>();
}

Indices operand_indices(const Program& program, const Node& view, const Indices& indices) {
  const Shape& shape = program.type(view.results[0]).shape;
  const Shape& operand = program.type(view.operands[0]).shape;
  if (view.as<op::Reshape>()) return reshape_indices(indices, shape, operand);

  Indices result(operand.size());
  for (std::size_t axis = 0; axis < operand.size(); ++axis) {
    if (const auto* transpose = view.as<op::Transpose>()) {
      result[transpose->permutation[axis]] = indices[axis];
    } else if (const auto* slice = view.as<op::Slice>()) {
      result[axis] = slice->starts[axis] + indices[axis] * slice->steps[axis];
    } else if (operand[axis] != 1) {
      const std::size_t own = shape.size() - operand.size() + axis;
      const bool may_stretch = operand[axis] != shape[own] && may_be(operand[axis], 1);
      result[axis] = may_stretch ? indices[own] * min(operand[axis] - 1, 1) : indices[own];
    }
  }
  return result;
}

Indices reshape_indices(const Indices& indices, const Shape& from, const Shape& to) {
  Indices result;
  // Runs of axes with equal products are reshaped apart, which keeps divisions few and small.
  std::size_t i = 0;
  while (result.size() < to.size()) {
    const auto rest = std::span(to).subspan(result.size());
    std::size_t from_count = from.size() - i;
    std::size_t to_count = rest.size();
    for (std::size_t a = 0; a < from_count; ++a) {
      const Dim size = product(std::span(from).subspan(i, a));
      for (std::size_t b = 1; b <= to_count && size != 0; ++b) {
        if (product(rest.first(b)) == size) std::tie(from_count, to_count) = std::pair(a, b);
      }
    }
    const Dim position = te::flatten(std::span(indices).subspan(i, from_count),
                                     std::span(from).subspan(i, from_count));
    for (Dim& index : te::unflatten(position, rest.first(to_count)))
      result.push_back(std::move(index));
    i += from_count;
  }
  return result;
}

ValueId behind_views(const Program& program, ValueId value) {
  for (const Node* node = program.producer(value); node && is_view(*node);
       node = program.producer(value)) {
    value = node->operands[0];
  }
  return value;
}

Dim position_behind_views(const Program& program, ValueId value, Indices indices) {
  for (const ValueId base = behind_views(program, value); value != base;) {
    const Node& view = *program.producer(value);
    indices = operand_indices(program, view, indices);
    value = view.operands[0];
  }
  return te::flatten(indices, program.type(value).shape);
}

bool has_contiguous_rows(const Program& program, ValueId value) {
  const std::vector<Symbol> axes = te::axes_over(program.type(value).shape);
  const Dim position = position_behind_views(program, value, te::as_indices(axes));
  return axes.back().extent() == 1 || stride_in(position, axes.back()) == Dim(1);
}

const Node* transpose_to_ignore(const Program& program, const Node& node) {
  constexpr int64_t kLongRow = 24;
  const auto* convolution = node.as<op::Convolution>();
  const Node* turn = convolution ? program.producer(node.operands[0]) : nullptr;
  if (!turn || !turn->as<op::Transpose>() || has_panels(program, node)) return nullptr;
  const Shape& result = program.type(node.results[0]).shape;
  const int row = static_cast<int>(result.size()) - 2;
  const bool is_along_rows = row > 0 && turn->as<op::Transpose>()->permutation[row] == row + 1 &&
                             has_contiguous_rows(program, turn->operands[0]);
  return is_along_rows && estimate(result[row]) >= kLongRow &&
                 convolution->windows.back().stride <= 2 &&
                 convolution->windows.back().input_dilation == 1
             ? turn
             : nullptr;
}

bool repeats_along(const Program& program, ValueId value, int axis, const Dim& run) {
  const Shape& shape = program.type(value).shape;
  Indices indices = te::as_indices(te::axes_over(shape));
  const Symbol within = Symbol::index("within", run);
  indices[axis] = within;
  if (run != shape[axis]) indices[axis] += run * Symbol::index("run", ceil_div(shape[axis], run));
  return run == 1 || !depends_on(position_behind_views(program, value, indices), within);
}

}  // namespace cinter::lower
