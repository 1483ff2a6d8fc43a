#include "ops/pooling.h"

#include <functional>
#include <numeric>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "ops/gradients.h"
#include "ops/windows.h"

namespace cinter::ops {
namespace {

/// ceil_mode rounds the output size up. Padding at the high end does that, as long as the last
/// window still holds some of the input.
Windows with_ceil_mode_padding(const Pool& pool) {
  Windows windows = pool.windows;
  if (!pool.ceil_mode) return windows;
  for (op::Window& w : windows) w.high = min(w.high + w.stride - 1, span_of(w) - 1);
  return windows;
}

/// Slides `windows` over the last axes of `x`.
Value reduce_windows(ScalarOp combiner, Value x, const Windows& windows) {
  Windows all(x.rank() - windows.size());
  all.insert(all.end(), windows.begin(), windows.end());
  const Value result = x.builder().emit(op::ReduceWindow{combiner, std::move(all)}, {x});
  require_places(x.builder(), {x.shape().end() - std::ssize(windows), x.shape().end()}, windows);
  return result;
}

/// What an average over each window of `x` divides by.
Value cells_in_each_window(Value x, const Pool& pool, bool count_padding) {
  Windows windows = with_ceil_mode_padding(pool);
  Shape counted = space_of(x);
  Dim cells = 1;
  bool all_alike = true;
  for (std::size_t axis = 0; axis < windows.size(); ++axis) {
    op::Window& window = windows[axis];
    if (count_padding) {
      const Dim high = min(window.high, pool.windows[axis].high);
      counted[axis] += window.low + high;
      window.low = 0;
      window.high = window.high - high;
    }
    cells *= window.size;
    all_alike &= window.low == 0 && window.high == 0;
  }
  if (all_alike) return size_value(x.builder(), cells, x.dtype());
  return reduce_windows(ScalarOp::kAdd, broadcast_to(scalar_like(x, 1), counted), windows);
}

/// The p-norm over whatever `add_up` sums.
template <class Sum>
Value p_norm(Value x, int64_t p, Sum add_up) {
  if (p < 1) fail("p is {}, and must be at least 1", p);
  const Value wide = widen(x);
  const auto power = static_cast<double>(p);
  const Value total = add_up(pow(abs(wide), scalar_like(wide, power)));
  return implicit_cast(pow(total, scalar_like(wide, 1 / power)), x.dtype());
}

/// Calls `visit` with each list of indices below `counts`, in row-major order.
void for_each_index(const std::vector<int64_t>& counts,
                    const std::function<void(const std::vector<int64_t>&)>& visit) {
  const int64_t total = std::reduce(counts.begin(), counts.end(), int64_t{1}, std::multiplies());
  std::vector<int64_t> index(counts.size());
  for (int64_t flat = 0; flat < total; ++flat) {
    for (int64_t rest = flat, axis = std::ssize(counts); axis-- > 0; rest /= counts[axis])
      index[axis] = rest % counts[axis];
    visit(index);
  }
}

/// What a place in a plane of `space` is computed in. Vectors hold twice as many of the narrower.
DType place_dtype(const Shape& space) {
  return provably_le(product(space), INT32_MAX / 2) ? DType::kI32 : DType::kI64;
}

/// As `max_pool_places`, with each tap a strided slice. These fuse, in any layout.
Value places_by_slices(Value x, const Windows& windows, const std::vector<int64_t>& sizes) {
  Builder& builder = x.builder();
  const Shape space = space_of(x);
  const Shape shape =
      image_shape(x.shape()[0], x.shape()[1], require_places(builder, space, windows));
  const auto number = [&](const Dim& n) { return size_value(builder, n, place_dtype(space)); };
  std::vector<Padding> margins(2);
  for (const op::Window& window : windows) margins.push_back({window.low, window.high});
  const Value padded = pad(widen(x), margins, scalar_like(widen(x), 0));
  Value best = builder.full(shape, 0, padded.dtype());
  Value found = broadcast_to(number(-1), shape);
  for_each_index(sizes, [&](const std::vector<int64_t>& tap) {
    op::Slice cut{Shape(shape.size(), 0), std::vector<int64_t>(shape.size(), 1), shape};
    Value place = number(0);
    Value is_inside = builder.full({}, 1, DType::kBool);
    for (int axis = 2; axis < x.rank(); ++axis) {
      const op::Window& window = windows[axis - 2];
      cut.starts[axis] = tap[axis - 2] * window.dilation;
      cut.steps[axis] = window.stride;
      const Value cell =
          cast(positions(builder, shape, axis), place.dtype()) * number(window.stride) +
          number(cut.starts[axis] - window.low);
      if (window.low != 0 || window.high != 0)
        is_inside = is_inside & less(number(-1), cell) & less(cell, number(space[axis - 2]));
      place = place * number(space[axis - 2]) + cell;
    }
    const Value next = builder.emit(cut, {padded});
    Value is_better = less(found, number(0)) | less(best, next);
    if (is_float(next.dtype())) is_better = is_better | (is_nan(next) & equal(best, best));
    best = where(is_inside & is_better, next, best);
    found = where(is_inside & is_better, place, found);
  });
  return cast(found, DType::kI64);
}

}  // namespace

Value max_pool(Value x, const Pool& pool) {
  expect_image(x, pool.windows);
  return reduce_windows(ScalarOp::kMax, x, with_ceil_mode_padding(pool));
}

Value average_pool(Value x, const Pool& pool, bool count_padding) {
  expect_image(x, pool.windows);
  const Value wide = widen(x);
  const Value total = reduce_windows(ScalarOp::kAdd, wide, with_ceil_mode_padding(pool));
  const Value cells = cells_in_each_window(wide, pool, count_padding);
  return implicit_cast(total / broadcast_to(cells, total.shape()), x.dtype());
}

Value average_pool_gradient(Value gradient, Value x, const Pool& pool, bool count_padding) {
  const Value shares = widen(gradient) / cells_in_each_window(widen(x), pool, count_padding);
  return implicit_cast(window_sum_gradient(shares, space_of(x), pool.windows), x.dtype());
}

Value lp_pool(Value x, const Pool& pool, int64_t p) {
  expect_image(x, pool.windows);
  return p_norm(x, p, [&](Value powers) {
    return reduce_windows(ScalarOp::kAdd, powers, with_ceil_mode_padding(pool));
  });
}

Value lp_norm(Value x, const Axes& axes, int64_t p, Reduced reduced) {
  return p_norm(x, p, [&](Value powers) { return sum(powers, axes, reduced); });
}

Value max_pool_places(Value x, const Pool& pool, CellOrder order) {
  expect_image(x, pool.windows);
  Builder& builder = x.builder();
  const Shape space = space_of(x);
  const Windows windows = with_ceil_mode_padding(pool);
  const Dim area = product(space);
  constexpr int64_t kMostSlices = 9;
  std::vector<int64_t> sizes;
  for (const op::Window& window : windows) sizes.push_back(window.size);
  if (order == CellOrder::kRowMajor &&
      provably_le(product(Shape(sizes.begin(), sizes.end())), kMostSlices))
    return places_by_slices(x, windows, sizes);

  // A tap in the padding is clamped to the window's nearest tap inside the image, which changes
  // neither the maximum nor where it first occurs.
  std::vector<Value> cells = window_cells(builder, space, windows);
  Value by_rows = size_value(builder, 0);
  Value by_columns = by_rows;
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    const Value last = size_value(builder, space[axis] - 1);
    const Value step = size_value(builder, windows[axis].dilation);
    const Value cell = clip(cells[axis], floored_mod(cells[axis], step),
                            last - floored_mod(last - cells[axis], step));
    by_rows = by_rows * size_value(builder, space[axis]) + cell;
    by_columns = by_columns + cell * size_value(builder, product(std::span(space).first(axis)));
  }
  const Shape planes{x.shape()[0] * x.shape()[1], area};
  const Value best = argmax(take(reshape(x, planes), by_rows, 1), -1);
  const Value place = broadcast_to(positions(builder, best.shape(), 1), best.shape());
  const Value index = builder.emit(
      op::Gather{0}, {order == CellOrder::kRowMajor ? by_rows : by_columns, place, best});
  return reshape(index,
                 image_shape(x.shape()[0], x.shape()[1], require_places(builder, space, windows)));
}

Value max_pool_indices(Value x, const Pool& pool, CellOrder order) {
  const Value places = max_pool_places(x, pool, order);
  const auto along = [&](int axis) { return positions(x.builder(), places.shape(), axis); };
  const Value plane = along(0) * size_value(x.builder(), x.shape()[1]) + along(1);
  return places + plane * size_value(x.builder(), product(space_of(x)));
}

Value max_pool_gradient(Value gradient, Value places, const Shape& space, const Windows& windows) {
  expect_image(gradient, windows);
  Builder& builder = gradient.builder();
  const Shape shape = image_shape(gradient.shape()[0], gradient.shape()[1], space);
  Value total = builder.full(shape, 0, gradient.dtype());
  std::vector<int64_t> overlaps;
  for (const op::Window& w : windows) overlaps.push_back(ceil_div(span_of(w), w.stride).value());
  constexpr int64_t kMostOverlaps = 4;
  if (!provably_le(product(Shape(overlaps.begin(), overlaps.end())), kMostOverlaps)) {
    const auto planes = [](Value x) {
      return reshape(x, {x.shape()[0] * x.shape()[1], product(space_of(x))});
    };
    return reshape(
        put_along_axis(planes(total), planes(places), planes(gradient), 1, ScalarOp::kAdd), shape);
  }

  // Few windows cover a cell, so it asks each whether it was the one chosen. Unlike a scatter, that
  // fuses, in any layout.
  const DType dtype = place_dtype(space);
  Value own = size_value(builder, 0, dtype);
  for (int axis = 2; axis < total.rank(); ++axis)
    own = own * size_value(builder, shape[axis], dtype) +
          cast(positions(builder, shape, axis), dtype);
  for_each_index(overlaps, [&](const std::vector<int64_t>& back) {
    const auto spread = [&](Value x) {
      for (int axis = 2; axis < x.rank(); ++axis) {
        const op::Window& window = windows[axis - 2];
        // Windows that don't exist have a gradient of 0.
        std::vector<Padding> margins(x.rank());
        const Dim count = ceil_div(shape[axis] + window.low, window.stride);
        margins[axis] = {back[axis - 2], max(count - back[axis - 2] - x.shape()[axis], 0)};
        const Value cells = arange(builder, shape[axis]) + size_value(builder, window.low);
        x = take(pad(x, margins, scalar_like(x, 0)), cells / size_value(builder, window.stride),
                 axis);
      }
      return x;
    };
    total = total + where(equal(cast(spread(places), dtype), own), spread(gradient), 0.0);
  });
  return total;
}

Value max_unpool(Value x, Value indices, const Shape& shape) {
  const Value zeros = x.builder().full({product(shape)}, 0, x.dtype());
  return reshape(x.builder().emit(op::Scatter{0, {}}, {zeros, x, indices}), shape);
}

Value local_response_norm(Value x, int64_t size, double alpha, double beta, double bias) {
  expect_rank_at_least(x, 2, "the input");
  if (size < 1 || size > kMaxDim) fail("a window can't have {} channels", size);
  const Value wide = widen(x);
  Windows windows(x.rank());
  windows[1] = {.size = size, .low = (size - 1) / 2, .high = size / 2};
  const Value squares = x.builder().emit(op::ReduceWindow{ScalarOp::kAdd, windows}, {wide * wide});
  const Value base = bias + alpha / static_cast<double>(size) * squares;
  // Nearly every model has this exponent, and two roots cost far less than a power.
  const Value divisor =
      beta == 0.75 ? sqrt(base) * sqrt(sqrt(base)) : pow(base, scalar_like(base, beta));
  return implicit_cast(wide / divisor, x.dtype());
}

}  // namespace cinter::ops
