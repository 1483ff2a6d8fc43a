#include <algorithm>
#include <numeric>

#include "base/dim_bounds.h"
#include "base/dim_simplify.h"
#include "base/error.h"
#include "base/tensor.h"
#include "ops/ops.h"

namespace cinter::ops {
namespace {

/// No axis is this long, so a slice bound past it (such as INT64_MAX) just means an end of the
/// axis.
constexpr int64_t kEndless = kMaxTensorBytes;

/// A slice's bound as a position in [-1, length] or beyond.
Dim from_the_start(const Dim& bound, const Dim& length) {
  if (bound.is_constant() && bound.value() >= kEndless) return length;
  if (bound.is_constant() && bound.value() <= -kEndless) return -1;
  const Dim is_negative = min(max(-bound, 0), 1);
  return bound + is_negative * length;
}

Value strided_slice(Value x, int axis, const Dim& start, const Dim& length, int64_t step) {
  op::Slice part{Shape(x.rank(), 0), std::vector<int64_t>(x.rank(), 1), x.shape()};
  part.starts[axis] = simplified(start);
  part.steps[axis] = step;
  part.shape[axis] = simplified(length);
  const bool is_whole = part.starts[axis] == 0 && step == 1 && part.shape == x.shape();
  return is_whole ? x : x.builder().emit(std::move(part), {x});
}

void expect_one_for_each_axis(Value x, std::size_t count, std::string_view what) {
  if (count != x.shape().size()) fail("{} {} don't fit {}", count, what, to_string(x.type()));
}

/// Applies only the negative paddings.
Value crop(Value x, const std::vector<Padding>& paddings) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim low = max(-paddings[axis].low, 0);
    const Dim high = max(-paddings[axis].high, 0);
    x = strided_slice(x, axis, low, x.shape()[axis] - low - high, 1);
  }
  return x;
}

/// The `count` elements before the start of the last axis, which is longer than that.
Value beyond_the_start(Value x, const Dim& count, Border border) {
  Shape shape = x.shape();
  const Dim length = std::exchange(shape.back(), count);
  switch (border) {
    case Border::kEdge: return broadcast_to(slice(x, -1, 0, 1), shape);
    case Border::kWrap: return slice(x, -1, length - count, count);
    case Border::kReflect: return flip(slice(x, -1, 1, count), -1);
  }
  internal_error("unknown border");
}

/// Maps `place`, which may lie outside an axis of `length`, to the index whose value it repeats.
Value fold_inside(Value place, const Dim& length, Border border) {
  Builder& builder = place.builder();
  switch (border) {
    case Border::kEdge: return minimum(maximum(place, 0), size_value(builder, length - 1));
    case Border::kWrap: return floored_mod(place, size_value(builder, length));
    case Border::kReflect: {
      const Value period = size_value(builder, max(2 * length - 2, 1));
      const Value phase = floored_mod(place, period);
      return minimum(phase, period - phase);
    }
  }
  internal_error("unknown border");
}

/// The diagonal that each element of a matrix lies on.
Value diagonals(Value x) {
  expect_rank_at_least(x, 2, "the input");
  return positions(x.builder(), x.shape(), -1) - positions(x.builder(), x.shape(), -2);
}

void expect_blocks(Value x, int64_t block) {
  expect_rank(x, 4, "the image");
  if (block < 1) fail("the block size is {}, and must be positive", block);
}

}  // namespace

std::vector<int> normalize_axes(const Axes& axes, int rank) {
  std::vector<int> result;
  for (const int64_t given : axes) {
    const int axis = normalize_axis(given, rank);
    if (std::ranges::count(result, axis) > 0) fail("axis {} is given twice", axis);
    result.push_back(axis);
  }
  return result;
}

Axes axes_from(int64_t first, int rank) {
  Axes axes;
  for (int64_t axis = first < 0 ? normalize_axis(first, rank) : first; axis < rank; ++axis) {
    axes.push_back(axis);
  }
  return axes;
}

void expect_rank(Value x, int rank, std::string_view what) {
  if (x.rank() != rank) fail("{} must have rank {}, but is {}", what, rank, to_string(x.type()));
}

void expect_rank_at_least(Value x, int rank, std::string_view what) {
  if (x.rank() >= rank) return;
  fail("{} must have rank {} or more, but is {}", what, rank, to_string(x.type()));
}

int64_t static_size(const Dim& size, std::string_view what) {
  if (size.is_constant()) return size.value();
  throw NotStatic(fmt::format("{} must be known before the run, but is {}", what, to_string(size)),
                  size);
}

Value size_value(Builder& builder, const Dim& size, DType dtype) {
  if (size.is_constant()) return scalar(builder, Scalar::from_int(dtype, size.value()));
  return implicit_cast(builder.emit(op::Size{size}), dtype);
}

Value size_vector(Builder& builder, const Shape& sizes) {
  if (is_static(sizes)) {
    const Tensor tensor(DType::kI64, {std::ssize(sizes)});
    std::ranges::transform(sizes, tensor.elements<int64_t>().begin(), &Dim::value);
    return builder.emit(op::Constant{tensor});
  }
  std::vector<Value> parts;
  for (const Dim& size : sizes) parts.push_back(reshape(size_value(builder, size), {1}));
  return concat(parts, 0);
}

Value arange(Builder& builder, const Dim& count) { return builder.emit(op::Iota{count}); }

Value positions(Builder& builder, const Shape& shape, int64_t axis) {
  const int along = normalize_axis(axis, static_cast<int>(shape.size()));
  Shape column(shape.size() - along, 1);
  column.front() = shape[along];
  return reshape(arange(builder, shape[along]), column);
}

Value squeeze(Value x, const Axes& axes) {
  const std::vector<int> dropped = normalize_axes(axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(dropped, axis) == 0) {
      shape.push_back(x.shape()[axis]);
    } else {
      x.builder().require(
          {x.shape()[axis], Guard::Relation::kEqual, 1, "a squeezed axis must have size 1", ""});
    }
  }
  return reshape(x, shape);
}

Value unsqueeze(Value x, const Axes& axes) {
  if (axes.size() > kMaxRank) fail("{} axes are past the limit of {}", axes.size(), kMaxRank);
  std::vector<int> added = normalize_axes(axes, x.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(added);
  Shape shape = x.shape();
  for (const int axis : added) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value flatten(Value x, int64_t axis) {
  const int cut = axis == x.rank() ? x.rank() : normalize_axis(axis, x.rank());
  const std::span<const Dim> shape = x.shape();
  return reshape(x, {product(shape.first(cut)), product(shape.subspan(cut))});
}

Value reshape_inferring(Value x, Shape shape) {
  if (std::ranges::count(shape, Dim(-1)) > 1) fail("{} has more than one -1", to_string(shape));
  if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    const Dim others = -product(shape);
    if (provably_le(others, 0)) fail("nothing settles the -1 in {}", to_string(shape));
    *open = floor_div(x.type().size(), others);
  }
  return reshape(x, shape);
}

Value move_axis(Value x, int64_t from, int64_t to) {
  const int moved = normalize_axis(from, x.rank());
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + moved);
  order.insert(order.begin() + normalize_axis(to, x.rank()), moved);
  return transpose(x, order);
}

Symbol abbreviate(Builder& builder, const Dim& formula, Range range) {
  Symbol size(builder.source().empty() ? "size" : builder.source(), range);
  const Value value = size_value(builder, formula);
  builder.emit_all(op::BindSize{size}, {&value, 1});
  return size;
}

Value with_short_sizes(Value x) {
  // Above the importers' own limit, since they must know which input each symbol comes from.
  constexpr int kMostAtoms = 192;
  Shape shape = x.shape();
  for (Dim& size : shape) {
    if (complexity(size) <= kMostAtoms) continue;
    const auto [lo, hi] = range_of(size);
    size = abbreviate(x.builder(), size, {std::max<int64_t>(lo, 0), std::min(hi, kMaxDim)});
  }
  return retyped(x, shape);
}

Value retyped(Value x, const Shape& shape) {
  if (shape == x.shape()) return x;
  return x.builder().emit(
      op::Slice{Shape(shape.size()), std::vector<int64_t>(shape.size(), 1), shape}, {x});
}

Value slice_range(Value x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) fail("a slice's step is 0");
  step = std::clamp(step, -kEndless, kEndless);
  x = with_short_sizes(x);
  const int along = normalize_axis(axis, x.rank());
  const Dim& length = x.shape()[along];
  const Dim from = from_the_start(start, length);
  const Dim to = from_the_start(end, length);
  // An empty slice may start anywhere, so each bound is clamped only where that shortens the slice.
  if (step > 0) {
    const Dim stop = min(to, length);
    const Dim span = min(stop - from, stop);
    return strided_slice(x, along, max(from, 0), max(ceil_div(span, step), 0), step);
  }
  const Dim first = min(max(from, 0), length - 1);
  return strided_slice(x, along, first, max(ceil_div(first - max(to, -1), -step), 0), step);
}

Value flip(Value x, int64_t axis) {
  const int along = normalize_axis(axis, x.rank());
  return strided_slice(x, along, x.shape()[along] - 1, x.shape()[along], -1);
}

std::vector<Value> split(Value x, int64_t axis, const std::vector<Dim>& lengths) {
  const int along = normalize_axis(axis, x.rank());
  x.builder().require({std::accumulate(lengths.begin(), lengths.end(), Dim()),
                       Guard::Relation::kEqual, x.shape()[along],
                       "the parts don't add up to the axis", ""});
  std::vector<Value> parts;
  Dim start;
  for (const Dim& length : lengths) {
    parts.push_back(strided_slice(x, along, start, length, 1));
    start += length;
  }
  return parts;
}

Value concat(const std::vector<Value>& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  const op::Concat join{normalize_axis(axis, parts.front().rank())};
  if (parts.size() == 1) return parts.front();
  const Value whole = parts.front().builder().emit(join, parts);
  Shape shape = whole.shape();
  shape[join.axis] = simplified(shape[join.axis]);
  return retyped(whole, shape);
}

Value repeat(Value x, int64_t axis, const Dim& times, const Dim& length) {
  const int along = normalize_axis(axis, x.rank());
  Shape apart = x.shape();
  Shape merged = apart;
  apart.insert(apart.begin() + along + 1, times);
  merged[along] *= times;
  const Value each = reshape(broadcast_to(unsqueeze(x, {along + 1}), apart), merged);
  return merged[along] == length ? each : slice(each, along, 0, length);
}

Value tile(Value x, const std::vector<Dim>& repeats) {
  expect_one_for_each_axis(x, repeats.size(), "repeats");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape copies = x.shape();
    copies.insert(copies.begin() + axis, repeats[axis]);
    Shape joined = x.shape();
    joined[axis] *= repeats[axis];
    x = reshape(broadcast_to(unsqueeze(x, {axis}), copies), joined);
  }
  return x;
}

Value pad(Value x, const std::vector<Padding>& paddings, Value fill) {
  expect_one_for_each_axis(x, paddings.size(), "paddings");
  op::Pad cells{{}, {}, std::vector<int64_t>(x.rank(), 0)};
  for (const auto& [low, high] : paddings) {
    cells.low.push_back(max(low, 0));
    cells.high.push_back(max(high, 0));
  }
  const Shape none(x.rank(), 0);
  // Cropping comes last, since it may reach into the padding added at the other end.
  return crop(cells.low == none && cells.high == none ? x : x.builder().emit(cells, {x, fill}),
              paddings);
}

Value pad(Value x, const std::vector<Padding>& paddings, Border border) {
  expect_one_for_each_axis(x, paddings.size(), "paddings");
  Builder& builder = x.builder();
  x = crop(x, paddings);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim low = max(paddings[axis].low, 0);
    const Dim high = max(paddings[axis].high, 0);
    if (low == 0 && high == 0) continue;
    const Dim length = x.shape()[axis];
    // Along the last axis a gather would read each element alone.
    if (axis + 1 == x.rank() && provably_le(max(low, high) + 1, length)) {
      x = concat({beyond_the_start(x, low, border), x,
                  flip(beyond_the_start(flip(x, -1), high, border), -1)},
                 -1);
      continue;
    }
    const Value place = arange(builder, low + length + high) - size_value(builder, low);
    x = builder.emit(op::Gather{axis}, {x, fold_inside(place, length, border)});
  }
  return x;
}

Value upper_triangle(Value x, Value diagonal) {
  return where(greater_equal(diagonals(x), diagonal), x, 0);
}

Value lower_triangle(Value x, Value diagonal) {
  return where(less_equal(diagonals(x), diagonal), x, 0);
}

Value depth_to_space(Value x, int64_t block, BlockOrder order) {
  expect_blocks(x, block);
  const Dim& n = x.shape()[0];
  const Dim c = floor_div(x.shape()[1], Dim(block) * block);
  const Dim& h = x.shape()[2];
  const Dim& w = x.shape()[3];
  const Value cells = order == BlockOrder::kBlockMajor
                          ? transpose(reshape(x, {n, block, block, c, h, w}), {0, 3, 4, 1, 5, 2})
                          : transpose(reshape(x, {n, c, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(cells, {n, c, h * block, w * block});
}

Value space_to_depth(Value x, int64_t block, BlockOrder order) {
  expect_blocks(x, block);
  const Dim& n = x.shape()[0];
  const Dim& c = x.shape()[1];
  const Dim h = floor_div(x.shape()[2], block);
  const Dim w = floor_div(x.shape()[3], block);
  const Value blocks = reshape(x, {n, c, h, block, w, block});
  const Value cells = order == BlockOrder::kBlockMajor ? transpose(blocks, {0, 3, 5, 1, 2, 4})
                                                       : transpose(blocks, {0, 1, 3, 5, 2, 4});
  return reshape(cells, {n, c * block * block, h, w});
}

}  // namespace cinter::ops
