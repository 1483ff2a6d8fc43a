#include "ops/gradients.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "ops/convolution.h"
#include "ops/windows.h"

namespace cinter::ops {
namespace {

Value swap_first_axes(Value x) { return move_axis(x, 0, 1); }

Value transposed(Value matrices) { return move_axis(matrices, -1, -2); }

/// The weights' gradient as a matmul of all the windows of `x`, which are copied out. Unlike a
/// window, its sum may have an open length.
Value by_patches(Value gradient, Value x, const Windows& windows, int64_t groups) {
  Builder& builder = x.builder();
  std::vector<Padding> paddings(2);
  for (const op::Window& window : windows) paddings.push_back({window.low, window.high});
  Value patches = pad(x, paddings, scalar_like(x, 0));
  Shape result = {gradient.shape()[1], floor_div(x.shape()[1], groups)};
  // From [batch, channels, tap, place, tap, place, ...] to [channels, taps..., batch, places...].
  std::vector<int> order = {1};
  std::vector<int> terms = {0};
  Dim rows = result[1];
  for (const op::Window& window : windows) {
    const int axis = 2 * static_cast<int>(terms.size());
    const Value starts = arange(builder, gradient.shape()[1 + terms.size()]) * window.stride;
    const Value taps = unsqueeze(arange(builder, window.size) * window.dilation, {1});
    patches = take(patches, taps + starts, axis);
    order.push_back(axis);
    terms.push_back(axis + 1);
    rows *= result.emplace_back(window.size);
  }
  order.insert(order.end(), terms.begin(), terms.end());
  const Dim depth = x.shape()[0] * product(space_of(gradient));
  const Value filters =
      reshape(swap_first_axes(gradient), {groups, floor_div(result[0], groups), depth});
  const Value left = reshape(transpose(patches, order), {groups, rows, depth});
  return reshape(transposed(matmul(left, transposed(filters))), result);
}

/// The weights' gradient as a convolution that reads both images channels last, as they lie. Its
/// window runs over the batch and the pixels, and its rows are the taps and the channels of `x`.
/// That sum is long and has few results, so it is split by images, as groups, and then added up.
Value by_images(Value gradient, Value x, const Windows& exchanged) {
  constexpr int64_t kTerms = 512;  // Their panel of the gradient then stays in the second cache.
  const int64_t batch = x.shape()[0].value();
  const int64_t places = product(space_of(gradient)).value();
  // The partial sums take no more memory than the gradient does, for a window of 3x3.
  const int64_t terms = std::max(kTerms, 9 * estimate(x.shape()[1]));
  int64_t images = std::clamp<int64_t>(terms / std::max<int64_t>(places, 1), 1, batch);
  while (batch % images != 0) ++images;
  const int64_t parts = batch / images;

  // [images, pixels..., channels, parts]
  const auto by_parts = [&](Value image) {
    image = move_axis(image, 1, -1);
    Shape shape = image.shape();
    shape[0] = images;
    shape.insert(shape.begin(), parts);
    return move_axis(reshape(image, shape), 0, -1);
  };
  const Dim& filters = gradient.shape()[1];
  Shape window = space_of(gradient);
  window.insert(window.begin(), images);
  window.insert(window.end(), {1, 1, parts * filters});
  op::Convolution o{.windows = exchanged, .groups = parts, .accumulator = x.dtype()};
  o.windows.insert(o.windows.begin(), {.size = images});
  o.windows.emplace_back();
  const Value partial = x.builder().emit(
      o, {unsqueeze(by_parts(x), {0}), reshape(transposed(by_parts(gradient)), window)});

  Shape apart(partial.shape().begin() + 2, partial.shape().end() - 1);
  apart.insert(apart.end(), {parts, filters});
  return move_axis(move_axis(sum(reshape(partial, apart), {-2}), -2, 0), -1, 0);
}

}  // namespace

Value conv_input_gradient(Value gradient, Value weights, const Shape& space, const Windows& windows,
                          int64_t groups) {
  expect_image(gradient, windows);
  Windows back = windows;
  for (std::size_t axis = 0; axis < back.size(); ++axis) {
    // Input elements that no window reached are added at the end.
    back[axis].high += transposed_length(back[axis], gradient.shape()[2 + axis]) - space.at(axis);
  }
  return conv_transpose(gradient, weights, {}, back, groups);
}

/// A convolution that sums over the batch: each channel of a group is an image, and the gradient
/// slides over it, with strides and dilations exchanged.
Value conv_weights_gradient(Value gradient, Value x, const Windows& windows, int64_t groups) {
  expect_image(x, windows);
  expect_image(gradient, windows);
  if (!is_static(space_of(gradient))) return by_patches(gradient, x, windows, groups);
  Windows exchanged;
  for (const op::Window& window : windows) {
    const int axis = 2 + static_cast<int>(exchanged.size());
    const int64_t places = gradient.shape()[axis].value();
    // What no window reached would give taps that the weights don't have.
    const Dim reached = max((places - 1) * window.stride + span_of(window) - window.low, 0);
    if (provably_le(reached + 1, x.shape()[axis])) x = slice(x, axis, 0, reached);
    exchanged.push_back(
        {places, window.dilation, window.stride, window.low, max(reached - x.shape()[axis], 0)});
  }
  const auto cropped = [&](Value y) {
    for (int axis = 2; axis < y.rank(); ++axis) y = slice(y, axis, 0, windows[axis - 2].size);
    return y;
  };
  const Dim batch = x.shape()[0];
  if (groups == 1 && batch.is_constant() && batch != 0 && gradient.shape()[1].is_constant() &&
      x.dtype() == DType::kF32 && gradient.dtype() == DType::kF32)
    return cropped(by_images(gradient, x, exchanged));
  const Dim channels = floor_div(x.shape()[1], groups);
  Shape grouped = image_shape(groups, channels, space_of(x));
  grouped.insert(grouped.begin(), batch);
  const Value images = reshape(swap_first_axes(move_axis(reshape(x, grouped), 0, 2)),
                               image_shape(channels, groups * batch, space_of(x)));

  return swap_first_axes(cropped(conv(images, swap_first_axes(gradient), {}, exchanged, groups)));
}

/// Dilates the gradient by the stride. Each input element then sums the windows that cover it.
Value window_sum_gradient(Value gradient, const Shape& space, const Windows& windows) {
  expect_image(gradient, windows);
  const int rank = gradient.rank();
  op::Pad apart{Shape(rank, 0), Shape(rank, 0), std::vector<int64_t>(rank, 0)};
  Windows covering(rank);
  for (int axis = 2; axis < rank; ++axis) {
    const op::Window& window = windows[axis - 2];
    const Dim last_start = (gradient.shape()[axis] - 1) * window.stride;
    apart.interior[axis] = window.stride - 1;
    apart.low[axis] = span_of(window) - 1;
    apart.high[axis] = max(window.low + space.at(axis - 2) - 1 - last_start, 0);
    covering[axis] = {.size = window.size, .dilation = window.dilation, .low = 0, .high = 0};
  }
  Builder& builder = gradient.builder();
  Value y = builder.emit(op::ReduceWindow{ScalarOp::kAdd, covering},
                         {builder.emit(apart, {gradient, scalar_like(gradient, 0)})});
  for (int axis = 2; axis < rank; ++axis)
    y = slice(y, axis, windows[axis - 2].low, space[axis - 2]);
  return y;
}

AttentionGradients attention_gradients(Value gradient, Value queries, Value keys, Value values,
                                       const Scoring& scoring) {
  if (scoring.softcap > 0) fail("attention with a softcap has no gradients here");
  const Value by_head = attention(queries, keys, values, scoring).weights;
  // The query heads that share a KV head become extra rows of its matmuls.
  const Shape& shape = queries.shape();
  const Dim& groups = keys.shape()[1];
  const Dim rows = shape[1] == groups ? shape[2] : floor_div(shape[1], max(groups, 1)) * shape[2];
  const auto grouped = [&](Value x) {
    return reshape(widen(x), {shape[0], groups, rows, x.shape()[3]});
  };
  const Value weights = grouped(by_head);
  const Value of_output = grouped(gradient);
  const Value of_weights = matmul(of_output, transposed(widen(values)));
  const Value of_scores = weights * (of_weights - sum(of_weights * weights, {-1}, kKeepDims)) *
                          scale_of(widen(queries), scoring);
  return {implicit_cast(reshape(matmul(of_scores, widen(keys)), shape), queries.dtype()),
          implicit_cast(matmul(transposed(of_scores), grouped(queries)), keys.dtype()),
          implicit_cast(matmul(transposed(weights), of_output), values.dtype())};
}

}  // namespace cinter::ops
