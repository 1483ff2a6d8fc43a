// Resizing, cropping and sampling of images.

#include <array>

#include "import/onnx/table.h"
#include "ops/resize.h"
#include "ops/sampling.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

using Alignment = Resampling::Alignment;
using Rounding = Resampling::Rounding;

Filter filter_of(Call& call) {
  return call.choice<Filter>(
      "mode",
      {{"nearest", Filter::kNearest}, {"linear", Filter::kLinear}, {"cubic", Filter::kCubic}});
}

std::vector<ResizedAxis> by_scales(Value x, const std::vector<int>& axes,
                                   const std::vector<float>& scales) {
  if (scales.size() != axes.size()) fail("{} scales don't fit {} axes", scales.size(), axes.size());
  std::vector<ResizedAxis> resized;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    resized.push_back({axes[i], scaled_length(x.shape()[axes[i]], scales[i]), scales[i]});
  }
  return resized;
}

std::vector<ResizedAxis> by_sizes(const std::vector<int>& axes, const Shape& sizes) {
  if (sizes.size() != axes.size()) fail("{} sizes don't fit {} axes", sizes.size(), axes.size());
  std::vector<ResizedAxis> resized;
  for (std::size_t i = 0; i < axes.size(); ++i)
    resized.push_back({axes[i], sizes[i], std::nullopt});
  return resized;
}

/// Also Resize at opset 10. In nearest mode, a downsampled axis rounds its coordinates up.
Outputs convert_upsample(Call& call) {
  Value x = call.input(0);
  const auto scales = call.opset() < 9 ? call.get<std::vector<float>>("scales") : call.floats(1);
  const std::vector<int> axes = normalize_axes(axes_from(0, x.rank()), x.rank());
  const std::vector<ResizedAxis> all = by_scales(x, axes, scales);
  const Filter filter = filter_of(call);
  if (filter != Filter::kNearest)
    return resample(x, resampled_axes(x, all), {{filter, Alignment::kFirstCells}});
  for (const ResizedAxis& to : all) {
    const Rounding rounding = to.scale < 1 ? Rounding::kUp : Rounding::kDown;
    x = resample(x, resampled_axes(x, {to}), {{filter, Alignment::kFirstCells, rounding}});
  }
  return x;
}

/// What a coordinate transformation mode stands for.
struct Transformation {
  Alignment alignment;
  double shift = 0;
  bool crops = false;
};

Transformation transformation_of(Call& call) {
  return call.choice<Transformation>("coordinate_transformation_mode",
                                     {{"half_pixel", {Alignment::kEdges}},
                                      {"pytorch_half_pixel", {Alignment::kEdgesOrFirst}},
                                      {"half_pixel_symmetric", {Alignment::kMiddles}},
                                      {"align_corners", {Alignment::kEndCells}},
                                      {"asymmetric", {Alignment::kFirstCells}},
                                      {"tf_half_pixel_for_nn", {Alignment::kEdges, 0.5}},
                                      {"tf_crop_and_resize", {Alignment::kEndCells, 0, true}}});
}

ResizeOptions options_of(Call& call) {
  const Transformation transformation = transformation_of(call);
  const Resampling resampling{
      .filter = filter_of(call),
      .alignment = transformation.alignment,
      .rounding =
          call.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::kHalfDown},
                                                 {"round_prefer_ceil", Rounding::kHalfUp},
                                                 {"floor", Rounding::kDown},
                                                 {"ceil", Rounding::kUp}}),
      .cubic_slope = call.real("cubic_coeff_a", -0.75),
      .exclude_outside = call.flag("exclude_outside"),
  };
  return {resampling, call.flag("antialias"), transformation.shift,
          call.real("extrapolation_value", 0)};
}

/// Those in the attribute, or else all.
std::vector<int> chosen_axes(Call& call) {
  const int rank = call.input(0).rank();
  return normalize_axes(call.find<Ints>("axes").value_or(axes_from(0, rank)), rank);
}

/// `region` has the start of each axis, and then the end of each.
void crop_to(Value region, std::vector<ResampledAxis>& axes) {
  const int64_t count = std::ssize(axes);
  const Value bounds = with_context("the region", [&] { return reshape(region, {2 * count}); });
  const auto bound = [&](int64_t i) {
    return cast(reshape(slice(bounds, 0, i, 1), {}), DType::kF64);
  };
  for (int64_t i = 0; i < count; ++i) {
    axes[i].crop_start = bound(i);
    axes[i].crop_end = bound(count + i);
  }
}

Outputs convert_resize(Call& call) {
  const Value x = call.input(0);
  const auto given = [&](int i) {
    return call.optional_input(i) && call.input(i).type().size() != 0;
  };
  if (given(2) == given(3)) fail("it needs either scales or sizes, and not both");
  const std::vector<ResizedAxis> asked = given(2) ? by_scales(x, chosen_axes(call), call.floats(2))
                                                  : by_sizes(chosen_axes(call), call.dims(3));
  const auto fit = call.choice<std::optional<Fit>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", Fit::kInside}, {"not_smaller", Fit::kCovering}});
  std::vector<ResampledAxis> axes =
      fit && given(3) ? keeping_aspect_ratio(x, asked, *fit) : resampled_axes(x, asked);
  const Value region = call.optional_input(1);
  if (transformation_of(call).crops) {
    if (!region) fail("tf_crop_and_resize needs a region");
    crop_to(region, axes);
  }
  return resample(x, axes, options_of(call));
}

Outputs convert_center_crop_pad(Call& call) {
  Value x = call.input(0);
  for (const ResizedAxis& to : by_sizes(chosen_axes(call), call.dims(1))) {
    const Dim added = max(to.length - x.shape()[to.axis], 0);
    const Dim removed = max(x.shape()[to.axis] - to.length, 0);
    std::vector<Padding> margins(x.rank());
    margins[to.axis] = {floor_div(added, 2), ceil_div(added, 2)};
    x = slice(pad(x, margins, scalar_like(x, 0)), to.axis, floor_div(removed, 2), to.length);
  }
  return x;
}

Outputs convert_grid_sample(Call& call) {
  using Outside = GridSampling::Outside;
  const bool old = call.opset() < 20;
  const GridSampling sampling{
      call.choice<Filter>("mode", {{old ? "bilinear" : "linear", Filter::kLinear},
                                   {"nearest", Filter::kNearest},
                                   {old ? "bicubic" : "cubic", Filter::kCubic}}),
      call.choice<Outside>("padding_mode", {{"zeros", Outside::kZeros},
                                            {"border", Outside::kEdge},
                                            {"reflection", Outside::kMirror}}),
      call.flag("align_corners")};
  return grid_sample(call.input(0), call.input(1), sampling);
}

Outputs convert_affine_grid(Call& call) {
  const Value matrices = call.input(0);
  const Shape size = call.dims(1);
  if (size.size() < 3) fail("the size {} has no axis of space", to_string(size));
  const Value grid =
      affine_grid(matrices, {size.begin() + 2, size.end()}, call.flag("align_corners"));
  call.builder().require(
      {grid.shape()[0], Guard::Relation::kEqual, size[0], "batch sizes differ", ""});
  return grid;
}

constexpr auto kConverters = std::to_array<Converter>({
    {"AffineGrid", convert_affine_grid, 20},
    {"CenterCropPad", convert_center_crop_pad, 18},
    {"GridSample", convert_grid_sample, 16},
    {"Resize", convert_upsample, 10, 10},
    {"Resize", convert_resize, 11},
    {"Upsample", convert_upsample, 7, 9},
});

}  // namespace

std::span<const Converter> resize_converters() { return kConverters; }

}  // namespace cinter::onnx_import
