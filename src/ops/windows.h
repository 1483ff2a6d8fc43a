#pragma once

#include <vector>

#include "ops/ops.h"

/// The geometry of sliding windows, which convolutions and pools share.
namespace cinter::ops {

/// The extent of a dilated window, from its first tap to its last.
[[nodiscard]] Dim span_of(const op::Window& window);

/// The sizes of an image after its batch and channels.
[[nodiscard]] Shape space_of(Value image);
/// [batch, channels, space...].
[[nodiscard]] Shape image_shape(const Dim& batch, const Dim& channels, Shape space);

void expect_image(Value x, const Windows& windows);

/// The output size on each spatial axis. An input that is too small for its window is an error, not
/// an empty result.
Shape require_places(Builder& builder, const Shape& space, const Windows& windows);

/// For each spatial axis, the input coordinate of each tap at each output position, as
/// i64[positions, taps]. Taps in the padding have coordinates outside the input.
[[nodiscard]] std::vector<Value> window_cells(Builder& builder, const Shape& space,
                                              const Windows& windows);

}  // namespace cinter::ops
