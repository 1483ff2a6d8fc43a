// Convolutions, pools and resizing.

#include <algorithm>
#include <array>

#include "base/dim_bounds.h"
#include "import/paddle/table.h"
#include "ops/bins.h"
#include "ops/convolution.h"
#include "ops/sampling.h"
#include "ops/windows.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

/// Lets `kConvert` see an image of `kSpace` axes with its channels first, wherever the op has them.
template <Value (*kConvert)(Call&, Value), int kSpace = 2>
Outputs on_image(Call& call) {
  const Value x = call.tensor();
  expect_rank(x, 2 + kSpace, "the input");
  if (!call.channels_last()) return kConvert(call, x);
  return move_axis(kConvert(call, move_axis(x, -1, 1)), 1, -1);
}

Ints for_each_axis(Call& call, std::string_view name, std::size_t count, int64_t least) {
  Ints values = call.ints(name, {});
  if (values.empty()) values.assign(count, least);
  if (values.size() != count)
    fail("'{}' has {} elements, and needs {}", name, values.size(), count);
  for (const int64_t value : values) {
    if (value < least || value > kMaxDim) fail("'{}' can't hold {}", name, value);
  }
  return values;
}

Windows windows_of(Call& call, Value x, const Shape& sizes) {
  enum class Padded : std::uint8_t { kAsGiven, kToSame, kNot };
  const Shape space = space_of(x);
  const std::size_t count = space.size();
  if (sizes.size() != count) fail("the window has {} axes, and needs {}", sizes.size(), count);
  const Ints strides = for_each_axis(call, "strides", count, 1);
  const Ints dilations = for_each_axis(call, "dilations", count, 1);
  const bool in_pairs = call.ints("paddings", {}).size() == 2 * count;
  const Ints cells = for_each_axis(call, "paddings", in_pairs ? 2 * count : count, 0);
  const auto padded = call.choice<Padded>(
      "padding_algorithm",
      {{"EXPLICIT", Padded::kAsGiven}, {"SAME", Padded::kToSame}, {"VALID", Padded::kNot}});
  Windows windows;
  for (std::size_t i = 0; i < count; ++i) {
    op::Window window{static_size(sizes[i], "the window"), strides[i], dilations[i], 0, 0};
    if (window.size < 1 || window.size > kMaxDim) fail("a window can't have {} cells", window.size);
    if (padded == Padded::kAsGiven) {
      window.low = cells[in_pairs ? 2 * i : i];
      window.high = cells[in_pairs ? 2 * i + 1 : i];
    } else if (padded == Padded::kToSame) {
      window.dilation = 1;  // Paddle drops it.
      window = pad_to_same(window, space[i], OddCell::kHigh);
    }
    windows.push_back(window);
  }
  return windows;
}

Value filter_for(Call& call, Value x) {
  expect_rank(call.tensor("filter"), x.rank(), "the filter");
  return call.tensor("filter");
}

Value convolution(Call& call, Value x) {
  const Value filter = filter_for(call, x);
  return conv(x, filter, {}, windows_of(call, x, space_of(filter)), call.integer("groups", 1));
}

Value deformed_convolution(Call& call, Value x) {
  call.ignore("im2col_step");
  const Value filter = filter_for(call, x);
  return deform_conv(
      x, filter, {}, windows_of(call, x, space_of(filter)), call.integer("groups", 1),
      {call.tensor("offset"), call.optional_tensor("mask"), call.integer("deformable_groups", 1)});
}

Value transposed_convolution(Call& call, Value x) {
  const Value filter = filter_for(call, x);
  Windows windows = windows_of(call, x, space_of(filter));
  const Ints added = for_each_axis(call, "output_padding", windows.size(), 0);
  const Shape lengths = call.has("output_size") ? call.dims("output_size") : Shape();
  if (!lengths.empty() && lengths.size() != windows.size())
    fail("'output_size' has {} elements, and needs {}", lengths.size(), windows.size());
  for (std::size_t i = 0; i < windows.size(); ++i) {
    windows[i].high +=
        lengths.empty() ? -added[i] : transposed_length(windows[i], x.shape()[2 + i]) - lengths[i];
  }
  return conv_transpose(x, filter, {}, windows, call.integer("groups", 1));
}

Value pooling(Call& call, Value x) {
  const bool takes_max = call.choice<bool>("pooling_type", {{"max", true}, {"avg", false}});
  const bool counts_padding = !call.flag("exclusive", true);
  const bool rounds_up = call.flag("ceil_mode");
  const bool is_global = call.flag("global_pooling");
  const Shape sizes = call.dims("kernel_size");
  if (call.flag("adaptive") || is_global) {
    call.ignore("paddings padding_algorithm strides");
    return (takes_max ? bin_maxima : bin_means)(x, is_global ? Shape(x.rank() - 2, 1) : sizes);
  }
  const Pool pool{windows_of(call, x, sizes), rounds_up};
  const Value y = takes_max ? max_pool(x, pool) : average_pool(x, pool, counts_padding);
  for (std::size_t i = 0; i < pool.windows.size(); ++i) {
    op::Window window = pool.windows[i];
    if (counts_padding && !takes_max) {
      call.builder().require({window.low, Guard::Relation::kEqual, window.high,
                              "an average can count only an even padding", ""});
    }
    // Paddle would keep such a window, though it has no maximum and no mean.
    if (!rounds_up || window.high + window.stride == min(window.high + window.stride, window.size))
      continue;
    window.high += window.stride - 1;
    call.builder().require({window.places(x.shape()[2 + i]), Guard::Relation::kEqual,
                            y.shape()[2 + i], "ceil_mode gives a window with no cells", ""});
  }
  return y;
}

/// Paddle multiplies in floats and truncates, so 90 times 0.7 is 62 in f64, which it has used since
/// 3.3, and was 63 in f32.
Dim truncated_product(Call& call, const Dim& length, double scale) {
  const DType dtype = call.is_older_than({3, 3}) ? DType::kF32 : DType::kF64;
  const Value product = size_value(call.builder(), length, dtype) * scale;
  return call.site().sizes(cast(product, DType::kI64)).front();
}

/// Paddle computes each source index in f32, whose rounding decides a point that lies on a
/// boundary.
Value take_nearest(Value x, const ResizedAxis& to, bool aligns_corners) {
  Builder& builder = x.builder();
  const Dim length = x.shape()[to.axis];
  if (to.length == length && to.scale.value_or(1) == 1) return x;
  const auto real = [&](const Dim& size) { return size_value(builder, size, DType::kF32); };
  const Value places = cast(arange(builder, to.length), DType::kF32);
  const Value ratio = aligns_corners ? real(length - 1) / real(max(to.length - 1, 1))
                      : to.scale     ? scalar_like(places, 1 / *to.scale)
                                     : real(length) / real(to.length);
  Value points = places * ratio;
  if (aligns_corners) points = cast(points, DType::kF64) + 0.5;
  return take(x, minimum(cast(points, DType::kI64), size_value(builder, length - 1)), to.axis);
}

/// The lengths are given, or else a scale is. With `kKeepsScale`, that also spaces the samples.
template <bool kKeepsScale>
std::vector<ResizedAxis> resized_axes(Call& call, Value x) {
  call.ignore("out_d out_h out_w outsize scale size_tensor");
  const std::size_t count = x.rank() - 2;
  std::vector<double> scales;
  if (call.has("scale") && !call.has("size_tensor")) scales = call.reals("scale");
  if (scales.size() == 1) scales = std::vector(count, scales[0]);
  const bool is_scaled = scales.size() == count && std::ranges::min(scales) > 0;
  Shape lengths;
  if (call.has("size_tensor") || call.has("outsize")) {
    lengths = call.dims(call.has("size_tensor") ? "size_tensor" : "outsize");
    if (lengths.size() != count) fail("{} sizes don't fit {} axes", lengths.size(), count);
  }
  constexpr std::array kNames{"out_d", "out_h", "out_w"};
  for (std::size_t i = lengths.size(); i < count; ++i) {
    lengths.push_back(is_scaled ? truncated_product(call, x.shape()[2 + i], scales[i])
                                : call.dim(kNames[kNames.size() - count + i]));
  }
  std::vector<ResizedAxis> axes;
  for (int i = 0; i < std::ssize(lengths); ++i) {
    call.builder().require({1, Guard::Relation::kAtMost, lengths[i], "the result is empty", ""});
    axes.push_back({2 + i, lengths[i], std::nullopt});
    if (kKeepsScale && is_scaled) axes.back().scale = scales[i];
  }
  return axes;
}

template <bool kKeepsScale>
Value interpolation(Call& call, Value x) {
  using Alignment = Resampling::Alignment;
  const auto filter = call.choice<Filter>("interp_method", {{"bilinear", Filter::kLinear},
                                                            {"linear", Filter::kLinear},
                                                            {"trilinear", Filter::kLinear},
                                                            {"nearest", Filter::kNearest},
                                                            {"bicubic", Filter::kCubic}});
  const bool from_first = call.integer("align_mode", 1) == 1 && filter == Filter::kLinear;
  const bool aligns_corners = call.flag("align_corners", true);
  std::vector<ResizedAxis> axes = resized_axes<kKeepsScale>(call, x);

  // Where no length changes, Paddle copies the image, whatever the scale is.
  Dim change;
  for (const auto& [axis, length, scale] : axes)
    change += max(length - x.shape()[axis], x.shape()[axis] - length);
  if (change == 0) return x;
  if (std::ranges::any_of(axes, [](const ResizedAxis& a) { return a.scale.value_or(1) != 1; }))
    call.builder().require(
        {1, Guard::Relation::kAtMost, change, "the scale changes no length", ""});
  if (filter != Filter::kNearest) {
    const Alignment unaligned = from_first ? Alignment::kFirstCells : Alignment::kEdgesOrFirst;
    return resize(x, axes, {filter, aligns_corners ? Alignment::kEndCells : unaligned});
  }
  // The last axis costs most per element, so it is resized while the tensor is smallest.
  if (estimate(axes.back().length) > estimate(x.shape().back())) std::ranges::reverse(axes);
  for (const ResizedAxis& to : axes) x = take_nearest(x, to, aligns_corners);
  return x;
}

/// Its paddings are those at the low ends, and then those at the high ends.
Outputs convert_unfold(Call& call) {
  const Ints sizes = for_each_axis(call, "kernel_sizes", 2, 1);
  const Ints strides = for_each_axis(call, "strides", 2, 1);
  const Ints dilations = for_each_axis(call, "dilations", 2, 1);
  const Ints cells = for_each_axis(call, "paddings", 4, 0);
  Windows windows;
  for (const int i : {0, 1})
    windows.push_back({sizes[i], strides[i], dilations[i], cells[i], cells[2 + i]});
  return image_to_columns(call.tensor(), windows);
}

Value pixel_shuffle(Call& call, Value x) {
  return depth_to_space(x, call.integer("upscale_factor"), BlockOrder::kChannelMajor);
}

Value pixel_unshuffle(Call& call, Value x) {
  return space_to_depth(x, call.integer("downscale_factor"), BlockOrder::kChannelMajor);
}

Value channel_shuffle(Call& call, Value x) {
  const Shape& shape = x.shape();
  const int64_t groups = call.integer("groups");
  if (groups < 1) fail("there can't be {} groups", groups);
  const Shape apart{shape[0], groups, floor_div(shape[1], groups), shape[2], shape[3]};
  return reshape(move_axis(reshape(x, apart), 1, 2), shape);
}

Outputs convert_affine_grid(Call& call) {
  const Shape shape = call.dims("output_shape");
  if (shape.size() < 4) fail("'output_shape' has {} elements, and needs 4 or 5", shape.size());
  return affine_grid(call.tensor("theta"), {shape.begin() + 2, shape.end()},
                     call.flag("align_corners", true));
}

Value grid_sampling(Call& call, Value x) {
  using Outside = GridSampling::Outside;
  return grid_sample(x, call.tensor("grid"),
                     {call.choice<Filter>("mode", {{"bilinear", Filter::kLinear}}),
                      call.choice<Outside>("padding_mode", {{"zeros", Outside::kZeros},
                                                            {"border", Outside::kEdge},
                                                            {"reflection", Outside::kMirror}}),
                      call.flag("align_corners", true)});
}

constexpr std::string_view kResizing = "x outsize size_tensor scale";

constexpr auto kConverters = std::to_array<Converter>({
    {"affine_grid", convert_affine_grid, "theta output_shape"},
    {"bicubic_interp", on_image<interpolation<true>>, kResizing},
    {"bilinear_interp", on_image<interpolation<true>>, kResizing},
    {"channel_shuffle", on_image<channel_shuffle>},
    {"conv2d", on_image<convolution>, "x filter"},
    {"conv2d_transpose", on_image<transposed_convolution>, "x filter output_size"},
    {"conv3d", on_image<convolution, 3>, "x filter"},
    {"conv3d_transpose", on_image<transposed_convolution, 3>, "x filter"},
    {"deformable_conv", on_image<deformed_convolution>, "x offset filter mask"},
    {"depthwise_conv2d", on_image<convolution>, "x filter"},
    {"depthwise_conv2d_transpose", on_image<transposed_convolution>, "x filter output_size"},
    {"grid_sample", on_image<grid_sampling>, "x grid"},
    {"legacy_bilinear_interp", on_image<interpolation<false>>, kResizing},
    {"legacy_nearest_interp", on_image<interpolation<false>>, kResizing},
    {"linear_interp", on_image<interpolation<true>, 1>, kResizing},
    {"max_pool2d_with_index", on_image<pooling>},
    {"nearest_interp", on_image<interpolation<true>>, kResizing},
    {"pixel_shuffle", on_image<pixel_shuffle>},
    {"pixel_unshuffle", on_image<pixel_unshuffle>},
    {"pool2d", on_image<pooling>, "x kernel_size"},
    {"pool3d", on_image<pooling, 3>},
    {"trilinear_interp", on_image<interpolation<true>, 3>, kResizing},
    {"unfold", convert_unfold},
});

}  // namespace

Converters image_converters() { return kConverters; }

}  // namespace cinter::paddle_import
