#include "ops/convolution.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/tensor.h"
#include "ops/einsum.h"
#include "ops/sampling.h"
#include "ops/windows.h"

namespace cinter::ops {
namespace {

/// The size of each of `groups` equal parts.
Dim share_of(Builder& builder, const Dim& channels, int64_t groups) {
  if (groups < 1) fail("there must be at least one group, not {}", groups);
  builder.require({mod(channels, groups), Guard::Relation::kEqual, 0,
                   "the groups don't divide the channels", ""});
  return floor_div(channels, groups);
}

void require_shape(Value x, const Shape& shape, std::string_view what) {
  expect_rank(x, static_cast<int>(shape.size()), what);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.builder().require({x.shape()[axis], Guard::Relation::kEqual, shape[axis],
                         fmt::format("{} must have the shape {}", what, to_string(shape)), ""});
  }
}

Shape sizes_of(const Windows& windows) {
  Shape sizes;
  for (const op::Window& window : windows) sizes.emplace_back(window.size);
  return sizes;
}

/// The window of the ordinary convolution that gives every phase of a transposed one. It leaves
/// out the places whose phases would all be cropped.
op::Window window_of_phases(const op::Window& window) {
  op::Window phases{.size = window.size, .dilation = window.dilation, .low = 0, .high = 0};
  if (window.stride > 1) {
    phases.size = ceil_div(span_of(window), window.stride).value();
    phases.dilation = 1;
  }
  const Dim full = span_of(phases) - 1;
  const auto padding = [&](const Dim& cropped) {
    return cropped.is_constant() ? full - min(floor_div(max(cropped, 0), window.stride), full)
                                 : full;
  };
  phases.low = padding(window.low);
  phases.high = padding(window.high + span_of(phases) * window.stride - span_of(window));
  return phases;
}

/// How many of the transposed convolution's first results `window_of_phases` leaves out.
Dim skipped_by_phases(const op::Window& window) {
  const op::Window phases = window_of_phases(window);
  return (span_of(phases) - 1 - phases.low) * window.stride;
}

/// Its weights, as [taps..., channels / groups, groups * phases... * outputs / groups].
Value weights_of_phases(Value weights, const Windows& windows, int64_t groups) {
  const int count = static_cast<int>(windows.size());
  op::Pad filled{Shape(count + 2, 0), Shape(count + 2, 0), std::vector<int64_t>(count + 2, 0)};
  Shape parts{groups, share_of(weights.builder(), weights.shape()[0], groups), weights.shape()[1]};
  std::vector<int> order;
  std::vector<int> phases;
  for (int axis = 0; axis < count; ++axis) {
    const op::Window& window = windows[axis];
    const Dim taps = window_of_phases(window).size;
    if (window.stride > 1) {
      filled.interior[2 + axis] = window.dilation - 1;
      filled.high[2 + axis] = taps * window.stride - span_of(window);
    }
    parts.insert(parts.end(), {taps, window.stride});
    order.push_back(3 + 2 * axis);
    phases.push_back(4 + 2 * axis);
  }
  weights = reshape(weights.builder().emit(filled, {weights, scalar_like(weights, 0)}), parts);
  for (const int taps : order) weights = flip(weights, taps);
  order.insert(order.end(), {1, 0});
  order.insert(order.end(), phases.begin(), phases.end());
  order.push_back(2);
  weights = transpose(weights, order);
  Shape shape(weights.shape().begin(), weights.shape().begin() + count + 1);
  shape.push_back(product(std::span(weights.shape()).subspan(count + 1)));
  return reshape(weights, shape);
}

/// The convolution that gives every phase. Where the stride does not divide a window, the first tap
/// of the later phases is all zeros, and with 3 taps and a stride of 2 in an image, those are 5 of
/// every 9 products. So a few wide phases each get a convolution of their own, without that tap.
Value convolve_phases(Value pixels, Value weights, const Windows& windows, int64_t groups) {
  constexpr int64_t kMostPhases = 4;
  constexpr int64_t kLeastOutputs = 32;
  Windows whole;
  int64_t phases = 1;
  for (const op::Window& window : windows) {
    whole.push_back(window_of_phases(window));
    phases = std::min(phases * window.stride, kMostPhases + 1);
  }
  const auto convolve = [&](const Windows& by, Value x, Value taps) {
    return x.builder().emit(op::Convolution{by, groups, arithmetic_type(x.dtype())}, {x, taps});
  };
  const auto has_zeros = [](const op::Window& w) {
    return w.dilation == 1 && w.size > w.stride && w.size % w.stride != 0;
  };
  const Dim outputs = floor_div(weights.shape().back(), phases);
  if (groups > 1 || phases > kMostPhases || !provably_le(kLeastOutputs, outputs) ||
      std::ranges::none_of(windows, has_zeros))
    return convolve(whole, pixels, weights);

  // Padded once, so that each phase takes a slice of it.
  std::vector<Padding> margins(pixels.rank());
  for (std::size_t axis = 0; axis < whole.size(); ++axis)
    margins[1 + axis] = {std::exchange(whole[axis].low, 0), std::exchange(whole[axis].high, 0)};
  pixels = pad(pixels, margins, scalar_like(pixels, 0));
  std::vector<Value> parts;
  for (int64_t phase = 0; phase < phases; ++phase) {
    Windows own = whole;
    Value x = pixels;
    Value taps = slice(weights, -1, phase * outputs, outputs);
    for (int64_t rest = phase, axis = std::ssize(own); axis-- > 0; rest /= windows[axis].stride) {
      const op::Window& window = windows[axis];
      if (!has_zeros(window) || rest % window.stride < window.size % window.stride) continue;
      taps = slice(taps, axis, 1, --own[axis].size);
      x = slice(x, 1 + axis, 1, x.shape()[1 + axis] - 1);
    }
    parts.push_back(convolve(own, x, taps));
  }
  return concat(parts, -1);
}

/// [batch, space..., groups * phases... * outputs] as [batch, (position, phase)..., channels].
Value interleave_phases(Value y, const Windows& windows, int64_t groups, const Dim& outputs) {
  const int count = static_cast<int>(windows.size());
  Shape parts = y.shape();
  parts.back() = groups;
  Shape shape{parts.front()};
  std::vector<int> order{0};
  for (int axis = 0; axis < count; ++axis) {
    parts.emplace_back(windows[axis].stride);
    shape.push_back(parts[1 + axis] * windows[axis].stride);
    order.insert(order.end(), {1 + axis, count + 2 + axis});
  }
  parts.push_back(outputs);
  shape.push_back(groups * outputs);
  order.insert(order.end(), {count + 1, 2 * count + 2});
  return reshape(transpose(reshape(y, parts), order), shape);
}

/// Whether `x` is a constant, maybe in another order, with no NaN and no infinity.
bool is_known_finite(Value x) {
  while (x.from<op::Transpose>() || x.from<op::Reshape>()) x = x.operand(0);
  const auto* constant = x.from<op::Constant>();
  if (constant == nullptr) return false;
  const Tensor floats = aligned(convert(constant->value, DType::kF32));
  return std::ranges::all_of(floats.elements<float>(), [](float w) { return std::isfinite(w); });
}

/// Whether the convolution of the phases may multiply a NaN or an infinity by a zero that a true
/// transposed convolution would not have: one that pads the weights, or one that pads the input.
bool makes_false_nans(Value weights, const Windows& windows) {
  const auto fills = [](const op::Window& w) {
    return w.stride > 1 && window_of_phases(w).size * w.stride != w.size;
  };
  const auto pads = [](const op::Window& w) { return window_of_phases(w).size > 1; };
  return is_float(weights.dtype()) &&
         (std::ranges::any_of(windows, fills) ||
          (std::ranges::any_of(windows, pads) && !is_known_finite(weights)));
}

/// Computes each NaN of `y` again, from just the terms that a transposed convolution has. That is a
/// convolution of the dilated input by the flipped weights. Both `x` and `y` are channels last.
Value without_false_nans(Value y, Value x, Value weights, const Windows& windows, int64_t groups) {
  Builder& builder = y.builder();
  const int count = static_cast<int>(windows.size());
  Shape shape = sizes_of(windows);
  const Dim channels = share_of(builder, weights.shape()[0], groups);
  shape.insert(shape.begin(), {groups, channels, weights.shape()[1]});
  weights = reshape(weights, shape);
  std::vector<int> order;
  Windows dilated;
  for (int axis = 0; axis < count; ++axis) {
    const op::Window& window = windows[axis];
    weights = flip(weights, 3 + axis);
    order.push_back(3 + axis);
    const Dim length = op::Window{.input_dilation = window.stride}.places(x.shape()[1 + axis]);
    const Dim skipped = skipped_by_phases(window);
    dilated.push_back({window.size, 1, window.dilation, span_of(window) - 1 - skipped,
                       y.shape()[1 + axis] + skipped - length, window.stride});
  }
  order.insert(order.end(), {1, 0, 2});
  shape = sizes_of(windows);
  shape.insert(shape.end(), {channels, y.shape().back()});
  return builder.emit(op::MaskedConvolution{dilated, groups},
                      {widen(x), widen(reshape(transpose(weights, order), shape)), is_nan(y), y});
}

}  // namespace

Dim transposed_length(const op::Window& window, const Dim& length) {
  return (length - 1) * window.stride + span_of(window) - window.low - window.high;
}

Value conv_transpose(Value x, Value weights, Value bias, const Windows& windows, int64_t groups) {
  Builder& builder = x.builder();
  expect_image(x, windows);
  expect_rank(weights, x.rank(), "the weights");
  const Dim& outputs = weights.shape()[1];
  require_shape(weights, image_shape(x.shape()[1], outputs, sizes_of(windows)), "the weights");

  const Value pixels = move_axis(x, 1, -1);
  Value y = convolve_phases(pixels, weights_of_phases(weights, windows, groups), windows, groups);
  y = interleave_phases(y, windows, groups, outputs);
  if (makes_false_nans(weights, windows))
    y = without_false_nans(y, pixels, weights, windows, groups);

  for (int axis = 1; axis < y.rank() - 1; ++axis) {
    const op::Window& window = windows[axis - 1];
    const Dim length = transposed_length(window, x.shape()[1 + axis]);
    builder.require({0, Guard::Relation::kAtMost, length, "the padding exceeds the result", ""});
    std::vector<Padding> added(y.rank());
    const Dim low = window.low - skipped_by_phases(window);
    added[axis] = {max(-low, 0), max(low + length - y.shape()[axis], 0)};
    y = slice(pad(y, added, scalar_like(y, 0)), axis, max(low, 0), length);
  }
  if (bias) y = y + reshape(widen(bias), {y.shape().back()});
  return move_axis(implicit_cast(y, x.dtype()), -1, 1);
}

Value deform_conv(Value x, Value weights, Value bias, const Windows& windows, int64_t groups,
                  const Deformation& deformation) {
  Builder& builder = x.builder();
  expect_image(x, windows);
  expect_rank(weights, x.rank(), "the weights");
  const Dim& batch = x.shape()[0];
  const Dim& outputs = weights.shape()[0];
  const Dim channels = share_of(builder, x.shape()[1], groups);
  const Shape space = space_of(x);
  const Shape places = require_places(builder, space, windows);
  const Dim cells = product(sizes_of(windows));
  require_shape(weights, image_shape(outputs, channels, sizes_of(windows)), "the weights");

  // Each group of channels that shares its offsets is treated as a separate image.
  const int64_t runs = deformation.groups;
  const Value images =
      reshape(widen(x), image_shape(batch * runs, share_of(builder, x.shape()[1], runs), space));
  const auto at_each_point = [&](Value v, const Dim& count, std::string_view what) {
    require_shape(v, image_shape(batch, runs * cells * count, places), what);
    return transpose(reshape(widen(v), {batch, runs, cells, count, product(places)}),
                     {0, 4, 2, 1, 3});
  };
  const Value offsets = at_each_point(deformation.offsets, std::ssize(space), "the offsets");
  std::vector<Taps> taps;
  for (const Value cell : window_cells(builder, space, windows)) {
    const int64_t axis = std::ssize(taps);
    const Value point =
        unsqueeze(cast(cell, offsets.dtype()), {-1}) + squeeze(slice(offsets, -1, axis, 1), {-1});
    taps.push_back(zero_outside(taps_around(point, Filter::kLinear), space[axis]));
  }
  const Value image = reshape(arange(builder, batch * runs), {batch, 1, 1, runs});
  Value read = sum(weighted_taps(images, image, taps), {-2});
  if (deformation.mask) read = read * at_each_point(deformation.mask, 1, "the mask");

  const Value y = einsum(
      "npkgc,gock->ngop",
      {reshape(read, {batch, product(places), cells, groups, channels}),
       reshape(widen(weights), {groups, share_of(builder, outputs, groups), channels, cells})});
  const Value rows = reshape(y, {batch, outputs, product(places)});
  return reshape(implicit_cast(bias ? rows + reshape(widen(bias), {outputs, 1}) : rows, x.dtype()),
                 image_shape(batch, outputs, places));
}

Value image_to_columns(Value x, const Windows& windows) {
  Builder& builder = x.builder();
  expect_image(x, windows);
  std::vector<Padding> margins(2);
  std::vector<Value> indices;
  for (const Value cell : window_cells(builder, space_of(x), windows)) {
    const op::Window& window = windows[indices.size()];
    margins.push_back({window.low, window.high});
    indices.push_back(transpose(cell + size_value(builder, window.low), {1, 0}));
  }
  indices.insert(indices.begin(), pad(x, margins, scalar_like(x, 0)));
  const Value columns = builder.emit(op::Gather{2}, indices);
  const Shape& shape = columns.shape();
  return reshape(columns, {shape[0], shape[1] * shape[2], shape[3]});
}

Value columns_to_image(Value columns, const Shape& space, const Windows& windows) {
  Builder& builder = columns.builder();
  expect_rank(columns, 3, "the columns");
  const Dim cells = product(sizes_of(windows));
  const Dim places = product(require_places(builder, space, windows));
  const Dim& batch = columns.shape()[0];
  const Dim channels = floor_div(columns.shape()[1], cells);
  require_shape(columns, {batch, channels * cells, places}, "the columns");

  Shape padded;
  std::vector<Padding> margins(2);
  std::vector<Value> indices;
  for (const Value cell : window_cells(builder, space, windows)) {
    const op::Window& window = windows[indices.size()];
    padded.push_back(window.low + space[indices.size()] + window.high);
    margins.push_back({-window.low, -window.high});
    indices.push_back(transpose(cell + size_value(builder, window.low), {1, 0}));
  }
  const Value updates = reshape(widen(columns), {batch, channels, cells, places});
  const Value zeros = builder.full(image_shape(batch, channels, padded), 0, updates.dtype());
  indices.insert(indices.begin(), {zeros, updates});
  const Value image = builder.emit(op::Scatter{2, ScalarOp::kAdd}, indices);
  return implicit_cast(pad(image, margins, scalar_like(image, 0)), columns.dtype());
}

}  // namespace cinter::ops
