#include "ops/detection.h"

#include <array>
#include <limits>

#include "base/error.h"
#include "host/suppression.h"
#include "ops/indexing.h"
#include "ops/sampling.h"

namespace cinter::ops {
namespace {

/// Each box as its two low coordinates, and then its two high ones.
Value low_and_high(Value boxes, BoxFormat format) {
  const Value a = slice(boxes, -1, 0, 2);
  const Value b = slice(boxes, -1, 2, 2);
  return format == BoxFormat::kOppositeCorners ? concat({minimum(a, b), maximum(a, b)}, -1)
                                               : concat({a - b / 2, a + b / 2}, -1);
}

/// The groups in rising order, with the elements of each in the order of falling score.
Ranking ranked_in_groups(Value scores, Value groups) {
  const Dim& count = scores.shape()[0];
  const Value by_score = top_k(scores, count, 0).indices;
  const Ranking by_group = top_k(take(groups, by_score, 0), count, 0, /*largest=*/false);
  return {by_group.values, take(by_score, by_group.indices, 0)};
}

/// Whether each of the sorted `groups` is among the first `count` of its run.
Value leads_its_group(Value groups, int64_t count) {
  Builder& builder = groups.builder();
  const Value earlier = arange(builder, groups.shape()[0]) - size_value(builder, count);
  return less(earlier, 0) | not_equal(take(groups, maximum(earlier, 0), 0), groups);
}

// Sampling points have the axes [region, bin row, bin column, row in bin, column in bin].
constexpr int kPointRank = 5;

Value per_region(Value x) { return unsqueeze(x, axes_from(1, kPointRank)); }

/// 0, 1, ... along one axis of the points.
Value count_along(Builder& builder, int axis, const Dim& count, DType dtype) {
  return cast(positions(builder, Shape(kPointRank - axis, count), 0), dtype);
}

/// The regions along the rows or the columns of their images.
struct Side {
  int axis;  ///< 0 for rows, and 1 for columns.
  Dim length;
  double bins;
  Value bin;
  Value start;
  Value end;
};

std::array<Side, 2> sides_of(Value x, const Regions& regions) {
  Builder& builder = x.builder();
  expect_rank(x, 4, "the input");
  expect_rank(regions.boxes, 2, "the regions");
  expect_rank(regions.images, 1, "the batch indices");
  builder.require({regions.boxes.shape()[1], Guard::Relation::kEqual, 4,
                   "a region needs four coordinates", ""});
  builder.require({regions.images.shape()[0], Guard::Relation::kEqual, regions.boxes.shape()[0],
                   "each region needs one batch index", ""});
  const Value boxes = widen(regions.boxes) * regions.scale;
  const auto side = [&](int axis, int64_t bins) {
    if (bins < 1 || bins > kMaxDim) fail("a region can't have {} bins on a side", bins);
    const auto edge = [&](int i) { return per_region(squeeze(slice(boxes, 1, i, 1), {1})); };
    return Side{axis,
                x.shape()[2 + axis],
                static_cast<double>(bins),
                count_along(builder, 1 + axis, bins, boxes.dtype()),
                edge(1 - axis),
                edge(3 - axis)};
  };
  return {side(0, regions.height), side(1, regions.width)};
}

/// The greatest of `counts`, and at least 0, as a new symbol.
Dim most_of(Value counts, const Dim& limit, const std::string& name) {
  const Value most = reduce_max(cast(counts, DType::kI64), axes_from(0, counts.rank()));
  return size_from_data(maximum(most, 0), name, limit);
}

}  // namespace

Value non_max_suppression(Value boxes, Value scores, BoxFormat format, const Suppression& rules) {
  Builder& builder = boxes.builder();
  expect_rank(boxes, 3, "the boxes");
  expect_rank(scores, 3, "the scores");
  const Shape shape{scores.shape()[0], scores.shape()[2], 4};
  for (int axis = 0; axis < 3; ++axis) {
    builder.require({boxes.shape()[axis], Guard::Relation::kEqual, shape[axis],
                     "the boxes must have the shape " + to_string(shape), ""});
  }

  const Value passes = rules.score ? greater(scores, cast(rules.score, scores.dtype()))
                                   : builder.full(scores.shape(), 1, DType::kBool);
  const Value passing = cast(sum(cast(passes, DType::kI32), {-1}), DType::kI64);
  const Dim limit = most_of(minimum(passing, cast(rules.limit, DType::kI64)), shape[1], "kept");
  const Value candidates = size_value(builder, rules.candidates.value_or(kMaxDim));
  const Type lists{DType::kI64, {shape[0], scores.shape()[1], limit}};
  const Value kept = builder.emit(op::CustomCall{std::string(kSuppress), {lists}},
                                  {low_and_high(widen(boxes), format), scores, passes, candidates,
                                   cast(rules.overlap, DType::kF32)});

  const Value places = transpose(nonzero(less(scalar_like(kept, -1), kept)), {1, 0});
  const Value found = concat({slice(places, 1, 0, 2), unsqueeze(gather_nd(kept, places), {1})}, 1);
  if (!rules.image_limit) return found;

  const Ranking in_image =
      ranked_in_groups(gather_nd(scores, found), squeeze(slice(found, 1, 0, 1), {1}));
  const Value leads = leads_its_group(in_image.values, *rules.image_limit);
  return compress(found, put_along_axis(leads, in_image.indices, leads, 0), 0);
}

Value max_roi_pool(Value x, const Regions& regions) {
  Builder& builder = x.builder();
  std::vector<Value> index{per_region(cast(regions.images, DType::kI64))};
  Value touches = scalar(builder, Scalar::from_int(DType::kBool, 1));
  for (const Side& side : sides_of(x, regions)) {
    const auto nearest = [](Value edge) { return sign(edge) * floor(abs(edge) + 0.5); };
    const Value start = nearest(side.start);
    const Value step = maximum(nearest(side.end) - start + 1, 1) / side.bins;
    const auto cell = [&](Value offset) {
      return clip(cast(start + offset, DType::kI64), size_value(builder, 0),
                  size_value(builder, side.length));
    };
    const Value first = cell(floor(side.bin * step));
    const Value end = cell(ceil((side.bin + 1) * step));
    // A bin that is smaller than the largest reads its last pixel again.
    const Value i = count_along(builder, 3 + side.axis, most_of(end - first, side.length, "points"),
                                DType::kI64);
    index.push_back(maximum(minimum(first + i, end - 1), 0));
    touches = touches & less(first, end);
  }
  index = broadcast_together(index);
  index.insert(index.begin(), move_axis(x, 1, -1));
  const Value greatest = reduce_max(builder.emit(op::Gather{0}, index), {3, 4});
  return move_axis(where(squeeze(touches, {4}), greatest, 0), -1, 1);
}

Value roi_align(Value x, const Regions& regions, const RoiSampling& sampling) {
  Builder& builder = x.builder();
  if (sampling.points < 0 || sampling.points > kMaxDim) {
    fail("a bin can't have {} points on a side", sampling.points);
  }
  std::vector<Taps> taps;
  Value is_used = scalar(builder, Scalar::from_int(DType::kBool, 1));
  Value points = scalar_like(widen(regions.boxes), 1);
  for (const Side& side : sides_of(x, regions)) {
    const Value start = sampling.half_pixel ? side.start - 0.5 : side.start;
    const Value extent =
        sampling.half_pixel ? side.end - 0.5 - start : maximum(side.end - start, 1);
    const Value step = extent / side.bins;
    // Every bin has as many points as the largest, and those past its own count get no weight.
    const bool adapts = sampling.points == 0;
    const Value count =
        adapts ? maximum(ceil(step), 0)
               : broadcast_to(size_value(builder, sampling.points, step.dtype()), step.shape());
    const Value i =
        count_along(builder, 3 + side.axis,
                    adapts ? most_of(count, kMaxDim, "points") : sampling.points, step.dtype());
    const Value point = start + side.bin * step + (i + 0.5) * step / maximum(count, 1);

    const Value length = size_value(builder, side.length, step.dtype());
    const Value counts = less(i, count) & ~less(point, -1) & less_equal(point, length);
    const Taps around = taps_around(minimum(maximum(point, 0), length - 1), Filter::kLinear);
    taps.push_back(zero_outside({around.cells, where(unsqueeze(counts, {-1}), around.weights, 0)},
                                side.length));
    is_used = is_used & less(i, count);
    points = points * count;
  }
  const Value terms = weighted_taps(widen(x), per_region(cast(regions.images, DType::kI64)), taps);
  points = cast(squeeze(points, {4}), terms.dtype());
  const Axes in_bin{3, 4, 5};
  Value y;
  if (sampling.greatest) {
    const double nothing = -std::numeric_limits<double>::infinity();
    y = reduce_max(where(unsqueeze(is_used, {5, 6}), terms, nothing), in_bin);
  } else {
    y = sum(terms, in_bin) / points;
  }
  return move_axis(implicit_cast(where(equal(points, 0), 0, y), x.dtype()), -1, 1);
}

}  // namespace cinter::ops
