#include "ops/bins.h"

#include <limits>

namespace cinter::ops {
namespace {

/// The elements of each bin, along a new axis after `axis`, and a mask of those inside the bin.
struct Bins {
  Value cells;
  Value inside;  ///< Absent where all bins have the same size.
};

Bins bins_along(Value x, int axis, const Dim& count) {
  Builder& builder = x.builder();
  const Dim& length = x.shape()[axis];
  builder.require({1, Guard::Relation::kAtMost, min(length, count), "a bin has no cells", ""});
  Shape shape = x.shape();
  shape[axis] = count;
  if (mod(length, count) == 0) {
    shape.insert(shape.begin() + axis + 1, floor_div(length, count));
    return {reshape(x, shape), {}};
  }
  shape.insert(shape.begin() + axis + 1, ceil_div(length, count) + 1);
  const auto size = [&](const Dim& dim) { return size_value(builder, dim); };
  const Value bin = positions(builder, shape, axis);
  const Value cell = bin * size(length) / size(count) + positions(builder, shape, axis + 1);
  const Value index = reshape(minimum(cell, size(length - 1)), {count, shape[axis + 1]});
  return {take(x, index, axis), less(cell * size(count), (bin + 1) * size(length))};
}

template <class Combine>
Value over_bins(Value x, const Shape& counts, Combine combine) {
  expect_rank(x, 2 + static_cast<int>(counts.size()), "the input");
  if (counts == Shape(counts.size(), 1))
    return combine(Bins{x, {}}, axes_from(2, x.rank()), kKeepDims);
  for (int axis = 2; axis < x.rank(); ++axis)
    x = combine(bins_along(x, axis, counts[axis - 2]), Axes{axis + 1}, Reduced::kDropped);
  return x;
}

}  // namespace

Value bin_means(Value x, const Shape& counts) {
  const auto average = [](const Bins& bins, const Axes& axes, Reduced reduced) {
    if (!bins.inside) return mean(bins.cells, axes, reduced);
    const Value count = sum(cast(bins.inside, bins.cells.dtype()), {1});
    return sum(where(bins.inside, bins.cells, 0), axes) / count;
  };
  return implicit_cast(over_bins(widen(x), counts, average), x.dtype());
}

Value bin_maxima(Value x, const Shape& counts) {
  return over_bins(x, counts, [](const Bins& bins, const Axes& axes, Reduced reduced) {
    constexpr double kLeast = -std::numeric_limits<double>::infinity();
    return reduce_max(bins.inside ? where(bins.inside, bins.cells, kLeast) : bins.cells, axes,
                      reduced);
  });
}

}  // namespace cinter::ops
