#pragma once

#include <vector>

#include "ops/ops.h"

/// Interpolation of images at fractional coordinates, for resize, grid sampling, RoI align and
/// deformable convolution. A *cell* is one pixel position along an axis.
namespace cinter::ops {

using Filter = Resampling::Filter;

/// The cells that a filter reaches on each side of a point.
[[nodiscard]] inline int reach_of(Filter filter) { return filter == Filter::kCubic ? 2 : 1; }

/// The weight that a linear or a cubic filter gives to a cell at `distance`, which is in its reach.
Value filter_weight(Value distance, Filter filter, double cubic_slope = -0.75);

/// `cell * weight`, where a cell with no weight gives 0, whatever it holds.
inline Value weighted(Value cell, Value weight) {
  return where(equal(weight, 0), 0, cell * weight);
}

/// The cells of one axis that each point interpolates, and their weights, as [points..., taps].
struct Taps {
  Value cells;
  Value weights;
};

/// With the nearest filter, a point midway between two cells rounds to the even one.
[[nodiscard]] Taps taps_around(Value points, Filter filter);
/// Gives zero weight to the cells outside an axis of `length`, and clamps their indices.
[[nodiscard]] Taps zero_outside(const Taps& taps, const Dim& length);

/// Gathers and weights every combination of one tap per spatial axis, from the images that `image`
/// indexes. The result is [points..., taps, channels].
Value weighted_taps(Value images, Value image, const std::vector<Taps>& axes);

struct GridSampling {
  /// What lies outside the image.
  enum class Outside : std::uint8_t { kZeros, kEdge, kMirror };

  Filter filter = Filter::kLinear;
  Outside outside = Outside::kZeros;
  /// Whether -1 and 1 are the centres of the end cells, and not their outer edges.
  bool align_corners = false;
};

/// `grid` is [batch, points..., spatial rank], and has the last axis's coordinate first.
Value grid_sample(Value x, Value grid, const GridSampling& sampling);

/// The grid that maps each cell of `space` by its image's matrix, of [axes, axes + 1].
Value affine_grid(Value matrices, const Shape& space, bool align_corners);

}  // namespace cinter::ops
