#include "ops/sampling.h"

#include "base/dim_bounds.h"
#include "base/error.h"
#include "ops/windows.h"

namespace cinter::ops {
namespace {

/// Far outside any image, and far from where arithmetic on a cell would overflow.
constexpr double kFarAway = 0x1p60;

Value clamp_to_axis(Value cells, const Dim& length) {
  return minimum(maximum(cells, 0), size_value(cells.builder(), length - 1));
}

/// Reflects cell indices into the axis, about grid coordinates -1 and 1.
Value mirrored(Value cells, const Dim& length, bool align_corners) {
  Builder& builder = cells.builder();
  const Dim period = max(align_corners ? 2 * length - 2 : 2 * length, 1);
  const Value phase = floored_mod(cells, size_value(builder, period));
  return minimum(phase, size_value(builder, align_corners ? period : period - 1) - phase);
}

Taps grid_taps(Value coordinate, const Dim& length, const GridSampling& how) {
  const Value size = size_value(coordinate.builder(), length, coordinate.dtype());
  const Value point =
      how.align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  const Taps taps = taps_around(point, how.filter);
  switch (how.outside) {
    case GridSampling::Outside::kZeros: return zero_outside(taps, length);
    case GridSampling::Outside::kEdge: return {clamp_to_axis(taps.cells, length), taps.weights};
    case GridSampling::Outside::kMirror:
      return {mirrored(taps.cells, length, how.align_corners), taps.weights};
  }
  internal_error("unknown border");
}

/// [points..., a, b] as [points..., a * b].
Value join_taps(Value pairs) {
  Shape shape = pairs.shape();
  shape.pop_back();
  shape.back() *= pairs.shape().back();
  return reshape(pairs, shape);
}

}  // namespace

Value filter_weight(Value distance, Filter filter, double cubic_slope) {
  if (filter != Filter::kCubic) return 1 - distance;
  // Keys' cubic convolution kernel.
  const Value d = distance;
  const double a = cubic_slope;
  return where(less(d, 1), ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4));
}

Taps taps_around(Value points, Filter filter) {
  const Value point = unsqueeze(clip(points, -kFarAway, kFarAway), {-1});
  if (filter == Filter::kNearest) {
    return {cast(apply(ScalarOp::kRound, {point}), DType::kI64), scalar_like(point, 1)};
  }
  const int64_t reach = reach_of(filter);
  const Value offsets = arange(point.builder(), 2 * reach) - static_cast<double>(reach - 1);
  const Value below = floor(point);
  return {cast(below, DType::kI64) + offsets,
          filter_weight(abs(point - below - cast(offsets, point.dtype())), filter)};
}

Taps zero_outside(const Taps& taps, const Dim& length) {
  const Value inside = clamp_to_axis(taps.cells, length);
  return {inside, where(equal(taps.cells, inside), taps.weights, 0)};
}

Value weighted_taps(Value images, Value image, const std::vector<Taps>& axes) {
  Builder& builder = images.builder();
  const Shape space = space_of(images);
  Value cells = unsqueeze(size_value(builder, 0), {0});
  Value weights = unsqueeze(scalar_like(axes.front().weights, 1), {0});
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const Taps& taps = axes[axis];
    const Value own_weights =
        broadcast_to(taps.weights, broadcast_shapes(taps.weights.shape(), taps.cells.shape()));
    cells = join_taps(unsqueeze(cells, {-1}) * size_value(builder, space[axis]) +
                      unsqueeze(taps.cells, {-2}));
    weights = join_taps(unsqueeze(weights, {-1}) * unsqueeze(own_weights, {-2}));
  }
  // With the channels last, all of them are read at each index.
  constexpr int64_t kManyChannels = 16;
  Value pixels = move_axis(images, 1, -1);
  if (estimate(images.shape()[1]) >= kManyChannels)
    pixels = builder.emit(op::Materialize{}, {pixels});
  pixels = reshape(pixels, {images.shape()[0], product(space), images.shape()[1]});
  const std::vector<Value> index = broadcast_together({unsqueeze(image, {-1}), cells});
  const Value read = builder.emit(op::Gather{0}, {pixels, index[0], index[1]});
  return weighted(read, unsqueeze(cast(weights, read.dtype()), {-1}));
}

Value grid_sample(Value x, Value grid, const GridSampling& sampling) {
  Builder& builder = x.builder();
  expect_rank_at_least(x, 3, "the input");
  expect_rank(grid, x.rank(), "the grid");
  const Shape space = space_of(x);
  const int64_t count = std::ssize(space);
  builder.require(
      {grid.shape()[0], Guard::Relation::kEqual, x.shape()[0], "batch sizes differ", ""});
  builder.require({grid.shape().back(), Guard::Relation::kEqual, count,
                   "the grid needs one coordinate for each axis of space", ""});

  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < count; ++axis) {
    const Value coordinate = squeeze(slice(widen(grid), -1, count - 1 - axis, 1), {-1});
    taps.push_back(grid_taps(coordinate, space[axis], sampling));
  }
  const bool copies = sampling.filter == Filter::kNearest && is_integer(x.dtype());
  const Value images = is_float(x.dtype()) || copies ? widen(x) : cast(x, DType::kF64);
  const Value image = squeeze(positions(builder, grid.shape(), 0), {-1});
  return move_axis(implicit_cast(sum(weighted_taps(images, image, taps), {-2}), x.dtype()), -1, 1);
}

Value affine_grid(Value matrices, const Shape& space, bool align_corners) {
  Builder& builder = matrices.builder();
  expect_rank(matrices, 3, "the matrices");
  const int count = static_cast<int>(space.size());
  const std::string misfit = fmt::format("the matrices must be {} by {}", count, count + 1);
  builder.require({matrices.shape()[1], Guard::Relation::kEqual, count, misfit, ""});
  builder.require({matrices.shape()[2], Guard::Relation::kEqual, count + 1, misfit, ""});

  Shape shape(count + 2, 1);
  shape.front() = matrices.shape().front();
  shape.back() = count;
  const auto column = [&](int i) { return reshape(slice(widen(matrices), 2, i, 1), shape); };
  Value grid = column(count);
  for (int axis = 0; axis < count; ++axis) {
    const Value i = cast(positions(builder, space, axis), grid.dtype());
    const Value length = size_value(builder, space[axis], grid.dtype());
    const Value centre = (2 * i + 1 - length) / (align_corners ? maximum(length - 1, 1) : length);
    grid = grid + column(count - 1 - axis) * unsqueeze(centre, {-1});
  }
  return implicit_cast(grid, matrices.dtype());
}

}  // namespace cinter::ops
