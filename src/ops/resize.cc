// Resizes one axis at a time. Each output index is mapped to a coordinate in the input, and the
// filter's taps around it are gathered and weighted. When a linear resize doubles an axis with
// half-pixel alignment, output 1 maps to 0.25, and is 0.75 * x[0] + 0.25 * x[1].

#include "ops/resize.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "ops/sampling.h"

namespace cinter::ops {
namespace {

using Alignment = Resampling::Alignment;
using Rounding = Resampling::Rounding;

/// The coordinate of each output pixel's centre in an input of `length`, as f64.
Value source_points(Builder& builder, const Dim& length, const ResampledAxis& to,
                    const Scale& scale, Alignment alignment) {
  const Value i = cast(arange(builder, to.length), DType::kF64);
  const Value old_length = size_value(builder, length, DType::kF64);
  const Value new_length = size_value(builder, to.length, DType::kF64);
  if (to.crop_start) {
    const Value extent = (to.crop_end - to.crop_start) * (old_length - 1);
    return to.crop_start * (old_length - 1) +
           where(greater(new_length, 1), i * extent / (new_length - 1), extent / 2);
  }
  const auto unscaled = [&](Value x) { return x * scale.inputs / scale.outputs; };
  switch (alignment) {
    case Alignment::kEdges: return unscaled(i + 0.5) - 0.5;
    case Alignment::kEdgesOrFirst: return where(greater(new_length, 1), unscaled(i + 0.5) - 0.5, 0);
    case Alignment::kMiddles: return unscaled(i + 0.5 - new_length / 2) + old_length / 2 - 0.5;
    case Alignment::kEndCells: return i * (old_length - 1) / maximum(new_length - 1, 1);
    case Alignment::kFirstCells: return unscaled(i);
  }
  internal_error("unknown alignment");
}

Value nearest_cell(Value point, Rounding rounding) {
  switch (rounding) {
    case Rounding::kHalfDown: return ceil(point - 0.5);
    case Rounding::kHalfUp: return floor(point + 0.5);
    case Rounding::kDown: return floor(point);
    case Rounding::kUp: return ceil(point);
  }
  internal_error("unknown rounding");
}

/// Weights or flags for the positions along `axis`, in a shape that broadcasts to that of `x`.
Value along(Value v, Value x, int axis) {
  return unsqueeze(v, axes_from(v.rank(), v.rank() + x.rank() - 1 - axis));
}

Value inside(Value cell, const Dim& length) {
  return minimum(maximum(cell, 0), size_value(cell.builder(), length - 1, DType::kF64));
}

Value read(Value x, int axis, Value cell) {
  return take(x, cast(inside(cell, x.shape()[axis]), DType::kI64), axis);
}

Value interpolate(Value x, int axis, Value point, const Resampling& how) {
  const int reach = reach_of(how.filter);
  std::vector<std::tuple<Value, Value, bool>> taps;
  Value total_weight;
  for (int offset = 1 - reach; offset <= reach; ++offset) {
    const Value cell = floor(point) + offset;
    Value weight = filter_weight(abs(point - cell), how.filter, how.cubic_slope);
    if (how.exclude_outside) weight = where(equal(cell, inside(cell, x.shape()[axis])), weight, 0);
    total_weight = total_weight ? total_weight + weight : weight;
    taps.emplace_back(cell, weight, offset != 0 || how.exclude_outside);
  }
  Value result;
  for (auto [cell, weight, may_be_zero] : taps) {
    if (how.exclude_outside) weight = weight / total_weight;
    weight = along(cast(weight, x.dtype()), x, axis);
    const Value term =
        may_be_zero ? weighted(read(x, axis, cell), weight) : read(x, axis, cell) * weight;
    result = result ? result + term : term;
  }
  return result;
}

/// Antialiased interpolation. The filter's width depends on the sizes, so its taps form an axis
/// that is summed.
Value interpolate_antialiased(Value x, int axis, Value points, const Scale& scale,
                              const Resampling& how) {
  Builder& builder = x.builder();
  const Dim& length = x.shape()[axis];
  const int reach = reach_of(how.filter);
  // The new length was rounded up by at most half a pixel.
  const Dim wide_reach =
      max(ceil_div(2 * length * reach, max(2 * points.shape()[0] - 1, 1)), reach);
  const Value offsets = arange(builder, 2 * wide_reach) - size_value(builder, wide_reach - 1);
  const Value point = unsqueeze(points, {1});
  const Value cell = floor(point) + cast(offsets, DType::kF64);
  const Value distance = abs(point - cell) * minimum(scale.outputs / scale.inputs, 1);
  Value counts = less(distance, reach);
  if (how.exclude_outside) counts = counts & equal(cell, inside(cell, length));
  const Value weight = where(counts, filter_weight(distance, how.filter, how.cubic_slope), 0);
  const Value share = along(cast(weight / sum(weight, {1}, kKeepDims), x.dtype()), x, axis);
  return sum(weighted(read(x, axis, cell), share), {axis + 1});
}

Value resample_axis(Value x, const ResampledAxis& to, const ResizeOptions& options) {
  if (!to.scale && !to.crop_start) return x;
  Builder& builder = x.builder();
  const Resampling& how = options.resampling;
  const Dim& length = x.shape()[to.axis];
  const Value one = size_value(builder, 1, DType::kF64);
  const Scale scale = to.scale.value_or(Scale{one, one});

  Value point = source_points(builder, length, to, scale, how.alignment);
  if (options.shift != 0)
    point = where(equal(scale.outputs, scale.inputs), point, point + options.shift);
  const Value y = how.filter == Filter::kNearest
                      ? read(x, to.axis, nearest_cell(point, how.rounding))
                  : options.antialias ? interpolate_antialiased(x, to.axis, point, scale, how)
                                      : interpolate(x, to.axis, point, how);
  if (!to.crop_start) return y;
  return where(along(equal(point, inside(point, length)), x, to.axis), y, options.outside);
}

/// A scale of 0.7 is stored as slightly less, and 30 must still become 21. So this is the simplest
/// fraction that rounds to it, from the convergents of its continued fraction.
std::pair<int64_t, int64_t> simplest_fraction(float scale) {
  constexpr float kLimit = 1 << 20;
  if (!(scale >= 1 / kLimit && scale <= kLimit)) {
    fail("the scale {} is not between 1/{} and {}", scale, kLimit, kLimit);
  }
  auto above = static_cast<int64_t>(std::ldexp(scale, 43 - std::max(std::ilogb(scale), 0)));
  int64_t below = int64_t{1} << (43 - std::max(std::ilogb(scale), 0));
  std::pair<int64_t, int64_t> numerators{0, 1};
  std::pair<int64_t, int64_t> denominators{1, 0};
  do {
    for (auto* terms : {&numerators, &denominators}) {
      *terms = {terms->second, above / below * terms->second + terms->first};
    }
    above = std::exchange(below, above % below);
  } while (static_cast<float>(static_cast<double>(numerators.second) / denominators.second) !=
           scale);
  return {numerators.second, denominators.second};
}

}  // namespace

Dim scaled_length(const Dim& length, float scale) {
  const auto [outputs, inputs] = simplest_fraction(scale);
  return floor_div(length * outputs, inputs);
}

std::vector<ResampledAxis> resampled_axes(Value x, const std::vector<ResizedAxis>& axes) {
  const auto number = [&](const Dim& size) { return size_value(x.builder(), size, DType::kF64); };
  std::vector<ResampledAxis> result;
  Shape shape = x.shape();
  for (const ResizedAxis& to : axes) {
    const int axis = normalize_axis(to.axis, x.rank());
    const Dim length = std::exchange(shape[axis], to.length);
    result.push_back({axis, to.length, std::nullopt});
    if (to.length == length && to.scale.value_or(1) == 1) continue;
    const auto [outputs, inputs] =
        to.scale ? std::pair<Dim, Dim>(simplest_fraction(*to.scale)) : std::pair(to.length, length);
    result.back().scale = {number(outputs), number(inputs)};
  }
  return result;
}

std::vector<ResampledAxis> keeping_aspect_ratio(Value x, const std::vector<ResizedAxis>& axes,
                                                Fit fit) {
  const auto number = [&](const Dim& size) { return size_value(x.builder(), size, DType::kF64); };
  const auto old_length = [&](const ResizedAxis& to) {
    return x.shape()[normalize_axis(to.axis, x.rank())];
  };
  std::optional<Scale> scale;
  for (const ResizedAxis& to : axes) {
    x.builder().require(
        {1, Guard::Relation::kAtMost, old_length(to), "an empty image has no aspect ratio", ""});
    x.builder().require({0, Guard::Relation::kAtMost, to.length, "a size is negative", ""});
    const Scale own{number(to.length), number(old_length(to))};
    const Scale best = scale.value_or(own);
    const Value smaller = less(own.outputs * best.inputs, best.outputs * own.inputs);
    const Value wins = fit == Fit::kInside ? smaller : ~smaller;
    scale = {where(wins, own.outputs, best.outputs), where(wins, own.inputs, best.inputs)};
  }
  std::vector<ResampledAxis> result;
  for (const ResizedAxis& to : axes) {
    // Rounding keeps order, so the extreme of the rounded lengths is that of the extreme scale.
    Dim length = to.length;
    for (const ResizedAxis& by : axes) {
      if (&by == &to) continue;
      const Dim rounded =
          floor_div(2 * by.length * old_length(to) + old_length(by), 2 * old_length(by));
      length = fit == Fit::kInside ? min(length, rounded) : max(length, rounded);
    }
    result.push_back({normalize_axis(to.axis, x.rank()), length, scale});
  }
  return result;
}

Value resample(Value x, const std::vector<ResampledAxis>& axes, const ResizeOptions& options) {
  const bool interpolates = options.resampling.filter != Filter::kNearest;
  const bool rounds = interpolates && !is_float(x.dtype());
  Value y = interpolates ? widen(x) : x;
  if (rounds) y = cast(x, size_of(x.dtype()) == 1 ? DType::kF32 : DType::kF64);
  // The last axis costs most per element, so it is resized while the tensor is smallest.
  std::vector<ResampledAxis> order = axes;
  if (!axes.empty() && estimate(axes.back().length) > estimate(x.shape()[axes.back().axis]))
    std::ranges::reverse(order);
  for (const ResampledAxis& axis : order) y = resample_axis(y, axis, options);
  return implicit_cast(rounds ? apply(ScalarOp::kRound, {y}) : y, x.dtype());
}

Value resize(Value x, const std::vector<ResizedAxis>& axes, const Resampling& resampling) {
  if (resampling.filter != Filter::kNearest && !is_float(x.dtype())) {
    fail("only floats can be interpolated, not {}", to_string(x.type()));
  }
  return resample(x, resampled_axes(x, axes), {resampling});
}

}  // namespace cinter::ops
