#pragma once

#include "base/indices.h"
#include "cinter/primitives.h"

/// The shapes and indices of `op::Layout`.
namespace cinter {

[[nodiscard]] Shape packed_shape(const op::Layout& layout, const Shape& shape);

/// Whether the tiles may reach past the end of a tensor of `shape`.
[[nodiscard]] bool has_padding(const op::Layout& layout, const Shape& shape);

/// Where the element at `indices` lies once it is packed.
[[nodiscard]] Indices packed_indices(const op::Layout& layout, Indices indices);

/// The inverse. For the padding of a last tile, an index is past the end of its axis.
[[nodiscard]] Indices unpacked_indices(const op::Layout& layout, const Indices& packed);

}  // namespace cinter
