#include "base/indices.h"

#include <fmt/format.h>

namespace cinter {

std::vector<Symbol> axes_over(const Shape& shape, std::string_view prefix) {
  std::vector<Symbol> axes;
  for (const Dim& extent : shape) {
    axes.push_back(Symbol::index(fmt::format("{}{}", prefix, axes.size()), extent));
  }
  return axes;
}

std::vector<Dim> as_indices(const std::vector<Symbol>& axes) { return {axes.begin(), axes.end()}; }

Shape extents_of(const std::vector<Symbol>& axes) {
  Shape shape;
  for (const Symbol& axis : axes) shape.push_back(axis.extent());
  return shape;
}

Substitution point_at(const std::vector<Symbol>& axes, std::span<const Dim> indices) {
  Substitution point;
  for (const Symbol& axis : axes) point.emplace(axis, indices[point.size()]);
  return point;
}

Dim flatten(std::span<const Dim> indices, std::span<const Dim> shape) {
  Dim position;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + indices[axis];
  }
  return position;
}

std::vector<Dim> unflatten(Dim position, std::span<const Dim> shape) {
  std::vector<Dim> indices(shape.size());
  std::size_t first = 0;
  while (first < shape.size() && shape[first] == 1) ++first;
  for (std::size_t axis = shape.size(); axis-- > first;) {
    const Dim quotient = axis == first ? 0 : floor_div(position, shape[axis]);
    indices[axis] = position - quotient * shape[axis];
    position = quotient;
  }
  return indices;
}

}  // namespace cinter
