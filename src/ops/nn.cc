#include <algorithm>

#include "base/error.h"
#include "ops/ops.h"
#include "ops/windows.h"

namespace cinter::ops {
namespace {

Value dot(Value a, Value b, int batch_rank) {
  return implicit_cast(a.builder().emit(op::Dot{batch_rank, arithmetic_type(a.dtype())}, {a, b}),
                       a.dtype());
}

Shape batch_of(Value matrices) { return {matrices.shape().begin(), matrices.shape().end() - 2}; }

Value with_batch(Value matrices, Shape batch) {
  batch.insert(batch.end(), matrices.shape().end() - 2, matrices.shape().end());
  return broadcast_to(matrices, batch);
}

/// A vector as [channels, 1, ...], which broadcasts along the channels of `image`.
Value per_channel(Value vector, Value image) {
  if (!vector) return {};
  expect_rank_at_least(image, 2, "the input");
  Shape shape(image.rank() - 1, 1);
  shape.front() = image.shape()[1];
  return reshape(vector, shape);
}

}  // namespace

Value matmul(Value a, Value b) {
  expect_rank_at_least(a, 1, "a factor");
  expect_rank_at_least(b, 1, "a factor");
  if (b.rank() == 1) return squeeze(dot(a, unsqueeze(b, {1}), 0), {-1});
  if (b.rank() == 2) return dot(a, b, 0);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  return dot(with_batch(a, batch), with_batch(b, batch), static_cast<int>(batch.size()));
}

Value softmax(Value x, const Axes& axes) {
  const Value wide = widen(x);
  const Value e = exp(wide - reduce_max(wide, axes, kKeepDims));
  return implicit_cast(e * (1 / sum(e, axes, kKeepDims)), x.dtype());
}

Value log_softmax(Value x, const Axes& axes) {
  const Value wide = widen(x);
  const Value shifted = wide - reduce_max(wide, axes, kKeepDims);
  // The sum of exponentials is 1 + rest. Forming it would round a small rest away, and with it all
  // of the likeliest element's result.
  const Value is_top = equal(shifted, 0);
  const Value ties = sum(cast(is_top, wide.dtype()), axes, kKeepDims) - 1;
  const Value rest = sum(where(is_top, 0, exp(shifted)), axes, kKeepDims) + ties;
  return implicit_cast(shifted - log1p(rest), x.dtype());
}

Standardized standardize(Value x, const Axes& axes, double epsilon) {
  x = widen(x);
  const Value centre = mean(x, axes, kKeepDims);
  const Value centred = x - centre;
  const Value inverse_deviation = rsqrt(mean(centred * centred, axes, kKeepDims) + epsilon);
  return {centred * inverse_deviation, centre, inverse_deviation};
}

Value scale_and_shift(Value x, Value gain, Value bias) {
  const auto like_x = [&](Value v) { return broadcast_to(cast(v, x.dtype()), x.shape()); };
  const Value scaled = x * like_x(gain);
  return bias ? scaled + like_x(bias) : scaled;
}

Value layer_norm(Value x, const Axes& axes, Value gain, Value bias, double epsilon) {
  return implicit_cast(scale_and_shift(standardize(x, axes, epsilon).value, gain, bias), x.dtype());
}

Value rms_norm(Value x, const Axes& axes, Value gain, double epsilon) {
  const Value wide = widen(x);
  const Value unit = wide * rsqrt(mean(wide * wide, axes, kKeepDims) + epsilon);
  return implicit_cast(scale_and_shift(unit, gain, {}), x.dtype());
}

Value batch_norm(Value x, Value gain, Value bias, Value mean, Value variance, double epsilon) {
  const Value wide = widen(x);
  const auto like_x = [&](Value v) { return cast(v, wide.dtype()); };
  const Value scale = like_x(gain) / sqrt(like_x(variance) + epsilon);
  const Value shift = bias ? like_x(bias) - like_x(mean) * scale : -(like_x(mean) * scale);
  return implicit_cast(scale_and_shift(wide, per_channel(scale, x), per_channel(shift, x)),
                       x.dtype());
}

Value instance_norm(Value x, Value gain, Value bias, double epsilon) {
  return layer_norm(x, axes_from(2, x.rank()), per_channel(gain, x), per_channel(bias, x), epsilon);
}

Value group_norm(Value x, int64_t groups, Value gain, Value bias, double epsilon) {
  expect_rank_at_least(x, 2, "the input");
  if (groups < 1) fail("there must be at least one group, not {}", groups);
  Shape grouped = x.shape();
  grouped[1] = floor_div(grouped[1], groups);
  grouped.insert(grouped.begin() + 1, groups);
  const Value unit = standardize(reshape(x, grouped), axes_from(2, x.rank() + 1), epsilon).value;
  return implicit_cast(
      scale_and_shift(reshape(unit, x.shape()), per_channel(gain, x), per_channel(bias, x)),
      x.dtype());
}

Value conv(Value x, Value weights, Value bias, const Windows& windows, int64_t groups) {
  expect_image(x, windows);
  expect_rank(weights, x.rank(), "the weights");
  std::vector<int> window_first;
  for (int axis = 2; axis < x.rank(); ++axis) window_first.push_back(axis);
  window_first.insert(window_first.end(), {1, 0});
  Value y = x.builder().emit(op::Convolution{windows, groups, arithmetic_type(x.dtype())},
                             {move_axis(x, 1, -1), transpose(weights, window_first)});
  require_places(x.builder(), space_of(x), windows);
  if (bias) y = y + reshape(widen(bias), {y.shape().back()});
  return move_axis(implicit_cast(y, x.dtype()), -1, 1);
}

}  // namespace cinter::ops
