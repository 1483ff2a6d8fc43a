#include "graph/views.h"

#include <span>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "graph/layout.h"

namespace cinter {

bool is_view(const Node& node) {
  return node.as<op::Broadcast>() || node.as<op::Reshape>() || node.as<op::Transpose>() ||
         node.as<op::Slice>() || node.as<op::Unpack>();
}

bool continues_an_epilogue(const Node& node) {
  return kind_of(node.op) == OpKind::kElementwise || node.as<op::Reshape>() ||
         node.as<op::Transpose>();
}

Indices operand_indices(const Program& program, const Node& view, const Indices& indices) {
  const Shape& shape = program.type(view.results[0]).shape;
  const Shape& operand = program.type(view.operands[0]).shape;
  if (view.as<op::Reshape>()) return reshape_indices(indices, shape, operand);
  if (const auto* unpack = view.as<op::Unpack>()) return packed_indices(*unpack, indices);
  if (const auto* pack = view.as<op::Pack>()) return unpacked_indices(*pack, indices);

  Indices result(operand.size());
  for (std::size_t axis = 0; axis < operand.size(); ++axis) {
    if (const auto* transpose = view.as<op::Transpose>()) {
      result[transpose->permutation[axis]] = indices[axis];
    } else if (const auto* slice = view.as<op::Slice>()) {
      result[axis] = slice->starts[axis] + indices[axis] * slice->steps[axis];
    } else if (operand[axis] != 1) {
      const std::size_t own = shape.size() - operand.size() + axis;
      const bool may_broadcast = operand[axis] != shape[own] && may_be(operand[axis], 1);
      result[axis] = may_broadcast ? indices[own] * min(operand[axis] - 1, 1) : indices[own];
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
    const Dim position =
        flatten(std::span(indices).subspan(i, from_count), std::span(from).subspan(i, from_count));
    for (Dim& index : unflatten(position, rest.first(to_count))) result.push_back(std::move(index));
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
  return flatten(indices, program.type(value).shape);
}

bool has_contiguous_columns(const Program& program, ValueId value) {
  const std::vector<Symbol> axes = axes_over(program.type(value).shape);
  const Dim position = position_behind_views(program, value, as_indices(axes));
  return axes.size() > 1 && stride_in(position, axes.end()[-2]) == Dim(1);
}

bool has_contiguous_rows(const Program& program, ValueId value) {
  const std::vector<Symbol> axes = axes_over(program.type(value).shape);
  const Dim position = position_behind_views(program, value, as_indices(axes));
  return axes.back().extent() == 1 || stride_in(position, axes.back()) == Dim(1);
}

bool repeats_along(const Program& program, ValueId value, int axis, const Dim& run) {
  const Shape& shape = program.type(value).shape;
  Indices indices = as_indices(axes_over(shape));
  const Symbol within = Symbol::index("within", run);
  indices[axis] = within;
  if (run != shape[axis]) indices[axis] += run * Symbol::index("run", ceil_div(shape[axis], run));
  return run == 1 || !depends_on(position_behind_views(program, value, indices), within);
}

}  // namespace cinter
