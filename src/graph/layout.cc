#include "graph/layout.h"

namespace cinter {
namespace {

/// The outer axes in the layout's order, and then the inner ones.
std::vector<Dim> arranged(const op::Layout& layout, const std::vector<Dim>& outer,
                          const std::vector<Dim>& inner) {
  std::vector<Dim> all;
  for (const int axis : layout.order) all.push_back(outer[axis]);
  all.insert(all.end(), inner.begin(), inner.end());
  return all;
}

}  // namespace

Shape packed_shape(const op::Layout& layout, const Shape& shape) {
  Shape counts = shape;
  for (std::size_t i = 0; i < layout.tiled.size(); ++i)
    counts[layout.tiled[i]] = ceil_div(shape[layout.tiled[i]], layout.tiles[i]);
  return arranged(layout, counts, {layout.tiles.begin(), layout.tiles.end()});
}

bool has_padding(const op::Layout& layout, const Shape& shape) {
  return product(packed_shape(layout, shape)) != product(shape);
}

Indices packed_indices(const op::Layout& layout, Indices indices) {
  Indices within;
  for (std::size_t i = 0; i < layout.tiled.size(); ++i) {
    Dim& index = indices[layout.tiled[i]];
    within.push_back(mod(index, layout.tiles[i]));
    index = floor_div(index, layout.tiles[i]);
  }
  return arranged(layout, indices, within);
}

Indices unpacked_indices(const op::Layout& layout, const Indices& packed) {
  Indices indices(layout.order.size());
  for (std::size_t i = 0; i < indices.size(); ++i) indices[layout.order[i]] = packed[i];
  for (std::size_t i = 0; i < layout.tiled.size(); ++i) {
    Dim& index = indices[layout.tiled[i]];
    index = index * layout.tiles[i] + packed[indices.size() + i];
  }
  return indices;
}

}  // namespace cinter
