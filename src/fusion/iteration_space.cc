#include "fusion/iteration_space.h"

#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"
#include "graph/layout.h"

namespace cinter::fusion {
namespace {

Indices pick(const Indices& indices, const std::vector<int>& places) {
  Indices picked;
  for (const int place : places) picked.push_back(indices[place]);
  return picked;
}

/// The inverse of `pick`, with 0 elsewhere.
Indices put_back(const Indices& picked, const std::vector<int>& places, std::size_t rank) {
  Indices indices(rank);
  for (std::size_t i = 0; i < places.size(); ++i) indices[places[i]] = picked[i];
  return indices;
}

bool mentions(const Indices& indices, const Symbol& axis) {
  return std::ranges::any_of(indices, [&](const Dim& index) { return depends_on(index, axis); });
}

}  // namespace

IterationSpace identity_space(const Shape& shape) {
  IterationSpace space{{}, Indices(shape.size()), {}};
  std::vector<int> places;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    space.indices[axis] =
        space.axes.emplace_back(Symbol::index(fmt::format("i{}", axis), shape[axis]));
    places.push_back(axis);
  }
  space.locate = [places](const Indices& indices) { return pick(indices, places); };
  return space;
}

IterationSpace space_after(const Program& program, const Node& node,
                           const IterationSpace& operand) {
  const Indices indices = match(
      node.op, [&](const op::Transpose& o) { return pick(operand.indices, o.permutation); },
      [&](const op::Pack& o) { return packed_indices(o, operand.indices); },
      [&](const auto&) {
        return reshape_indices(operand.indices, program.type(node.operands[0]).shape,
                               program.type(node.results[0]).shape);
      });
  return {operand.axes, indices, [&program, &node, locate = operand.locate](const Indices& at) {
            return locate(operand_indices(program, node, at));
          }};
}

std::optional<ReductionSpace> split_for_reduction(const IterationSpace& operand,
                                                  const std::vector<int>& axes) {
  std::vector<int> kept_axes;
  for (int axis = 0; axis < std::ssize(operand.indices); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) kept_axes.push_back(axis);
  }
  ReductionSpace result;
  result.kept.indices = pick(operand.indices, kept_axes);
  const Indices dropped = pick(operand.indices, axes);
  std::vector<int> kept_points;
  for (int i = 0; i < std::ssize(operand.axes); ++i) {
    const Symbol& axis = operand.axes[i];
    const bool is_kept = mentions(result.kept.indices, axis);
    if (is_kept == mentions(dropped, axis)) return std::nullopt;
    (is_kept ? result.kept.axes : result.reduced).push_back(axis);
    if (is_kept) kept_points.push_back(i);
  }
  result.kept.locate = [=, rank = operand.indices.size(),
                        locate = operand.locate](const Indices& indices) {
    return pick(locate(put_back(indices, kept_axes, rank)), kept_points);
  };
  return result;
}

}  // namespace cinter::fusion
