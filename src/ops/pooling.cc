#include "ops/pooling.h"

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

Value max_pool_indices(Value x, const Pool& pool, CellOrder order) {
  expect_image(x, pool.windows);
  Builder& builder = x.builder();
  const Shape space = space_of(x);
  const Windows windows = with_ceil_mode_padding(pool);
  const Dim area = product(space);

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
  return reshape(index + positions(builder, planes, 0) * size_value(builder, area),
                 image_shape(x.shape()[0], x.shape()[1], require_places(builder, space, windows)));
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
