// Ops that rearrange elements.

#include <algorithm>
#include <array>
#include <numeric>

#include "base/dim_bounds.h"
#include "import/common/idioms.h"
#include "import/paddle/table.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

Outputs convert_reshape(Call& call) {
  return reshape_with_wildcards(call.site(), call.tensor(), call.dims("shape"),
                                importing::Zero::kCopied);
}

Outputs convert_flatten(Call& call) {
  const Value x = call.tensor().rank() == 0 ? reshape(call.tensor(), {1}) : call.tensor();
  const int first = normalize_axis(call.integer("start_axis"), x.rank());
  const int last = normalize_axis(call.integer("stop_axis"), x.rank());
  if (first > last) fail("it starts at axis {}, and stops at {}", first, last);
  Shape shape = x.shape();
  shape[first] = product(std::span(shape).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshape(x, shape);
}

/// An axis whose size is not 1 stays.
Outputs convert_squeeze(Call& call) {
  const Value x = call.tensor();
  Axes axes = call.ints("axis", {});
  if (axes.empty() || x.rank() == 0) return importing::squeeze_all(call.site(), x);
  std::erase_if(axes, [&](int64_t axis) {
    const Dim& size = x.shape()[normalize_axis(axis, x.rank())];
    return !may_be(size, 1) ||
           !call.site().assume(equal(size_value(call.builder(), size), 1),
                               /*likely=*/true, "an axis to squeeze has size 1");
  });
  return squeeze(x, axes);
}

/// The axes apply one after another, so each is a position in the result so far.
Outputs convert_unsqueeze(Call& call) {
  Value x = call.tensor();
  for (const int64_t axis : call.ints("axis")) x = unsqueeze(x, {axis});
  return x;
}

Outputs convert_transpose(Call& call) {
  const Value x = call.tensor();
  return transpose(x, normalize_axes(call.ints("perm"), x.rank()));
}

Outputs convert_concat(Call& call) { return concat(call.list(), call.integer("axis", 0)); }

Outputs convert_stack(Call& call) {
  const int64_t axis = call.integer("axis", 0);
  Values parts = call.list();
  for (Value& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

Values equal_parts(Value x, int axis, int64_t count) {
  if (count < 1 || std::cmp_greater(count, kMaxListLength))
    fail("there are {} parts, and must be from 1 to {}", count, kMaxListLength);
  return split(x, axis, Shape(count, floor_div(x.shape()[axis], count)));
}

Outputs convert_unstack(Call& call) {
  const Value x = call.tensor();
  const int axis = normalize_axis(call.integer("axis", 0), x.rank());
  const int64_t count = call.integer("num", 0);
  Values parts = equal_parts(x, axis, count > 0 ? count : static_size(x.shape()[axis], "the axis"));
  for (Value& part : parts) part = squeeze(part, {axis});
  return parts;
}

Outputs convert_split(Call& call) {
  const Value x = call.tensor();
  const int axis = normalize_axis(call.integer("axis", 0), x.rank());
  if (const int64_t count = call.integer("num", 0)) return equal_parts(x, axis, count);
  Shape lengths = call.dims("sections");
  if (const auto open = std::ranges::find(lengths, Dim(-1)); open != lengths.end())
    *open = x.shape()[axis] - std::accumulate(lengths.begin(), lengths.end(), Dim(1));
  return split(x, axis, lengths);
}

/// With more axes of size 1 in front, if it has fewer than `rank`.
Value with_rank(Value x, std::size_t rank) {
  Shape shape = x.shape();
  if (rank > shape.size()) shape.insert(shape.begin(), rank - shape.size(), 1);
  return reshape(x, shape);
}

Outputs convert_tile(Call& call) {
  Shape repeats = call.dims("repeat_times");
  const Value x = with_rank(call.tensor(), repeats.size());
  repeats.insert(repeats.begin(), x.rank() - repeats.size(), 1);
  return tile(x, repeats);
}

/// A size of -1 stays as it is.
Value expanded(Value x, Shape shape) {
  x = with_rank(x, shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) shape[axis] = x.shape()[axis];
  }
  return broadcast_to(x, shape);
}

Outputs convert_expand(Call& call) { return expanded(call.tensor(), call.dims("shape")); }

Outputs convert_expand_as(Call& call) {
  const Shape declared = call.dims("target_shape");
  const Value like = call.optional_tensor("y");
  return expanded(call.tensor(), like ? like.shape() : declared);
}

Outputs convert_broadcast(Call& call) { return broadcast_together(call.list()); }

Outputs convert_meshgrid(Call& call) {
  Values axes = call.list();
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Shape shape(axes.size(), 1);
    shape[i] = axes[i].type().size();
    axes[i] = reshape(axes[i], shape);
  }
  return broadcast_together(axes);
}

Outputs convert_flip(Call& call) {
  Value x = call.tensor();
  for (const int64_t axis : call.ints("axis")) x = flip(x, axis);
  return x;
}

Outputs convert_roll(Call& call) {
  const Value x = call.tensor();
  const Shape shifts = call.dims("shifts");
  Axes axes = call.ints("axis", {});
  Value y = axes.empty() ? reshape(x, {x.type().size()}) : x;
  if (axes.empty()) axes = {0};
  if (axes.size() != shifts.size()) fail("{} shifts don't fit {} axes", shifts.size(), axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim& length = y.shape()[normalize_axis(axes[i], y.rank())];
    const Value place = arange(call.builder(), length) - size_value(call.builder(), shifts[i]);
    y = take(y, floored_mod(place, size_value(call.builder(), length)), axes[i]);
  }
  return reshape(y, x.shape());
}

template <bool kLower>
Outputs convert_triangle(Call& call) {
  return (call.flag("lower", kLower) ? lower_triangle : upper_triangle)(
      call.tensor(), size_value(call.builder(), call.integer("diagonal", 0)));
}

std::vector<Padding> paddings_of(Call& call, std::size_t axes) {
  const Shape cells = call.dims("paddings");
  if (cells.size() != 2 * axes) fail("{} paddings don't fit {} axes", cells.size(), axes);
  std::vector<Padding> paddings;
  for (std::size_t i = 0; i < axes; ++i) paddings.push_back({cells[2 * i], cells[2 * i + 1]});
  return paddings;
}

Outputs convert_pad(Call& call) {
  const Value x = call.tensor();
  return pad(x, paddings_of(call, x.rank()), call.scalar("pad_value", x.dtype()));
}

/// Its paddings start with the last axis of space.
Outputs convert_pad3d(Call& call) {
  const Value x = call.tensor();
  std::vector<Padding> paddings(5);
  std::ranges::reverse_copy(paddings_of(call, 3),
                            paddings.begin() + (call.channels_last() ? 1 : 2));
  const Value fill = call.scalar("pad_value", x.dtype());
  const auto border = call.choice<std::optional<Border>>("mode", {{"constant", std::nullopt},
                                                                  {"replicate", Border::kEdge},
                                                                  {"reflect", Border::kReflect},
                                                                  {"circular", Border::kWrap}});
  return border ? pad(x, paddings, *border) : pad(x, paddings, fill);
}

Outputs convert_repeat_interleave(Call& call) {
  call.ignore("output_size");
  const Value x = call.tensor();
  const int axis = normalize_axis(call.integer("axis", 0), x.rank());
  const Dim times = call.dim("repeats");
  return repeat(x, axis, times, x.shape()[axis] * times);
}

constexpr auto kConverters = std::to_array<Converter>({
    {"broadcast_tensors", convert_broadcast},
    {"concat", convert_concat, "x axis"},
    {"expand", convert_expand, "x shape"},
    {"expand_as", convert_expand_as, "x y"},
    {"flatten", convert_flatten},
    {"flip", convert_flip},
    {"meshgrid", convert_meshgrid},
    {"pad", convert_pad, "x pad_value"},
    {"pad3d", convert_pad3d, "x paddings"},
    {"repeat_interleave", convert_repeat_interleave},
    {"reshape", convert_reshape, "x shape"},
    {"roll", convert_roll, "x shifts"},
    {"split", convert_split, "x sections axis"},
    {"split_with_num", convert_split, "x axis"},
    {"squeeze", convert_squeeze, "x axis"},
    {"stack", convert_stack},
    {"tile", convert_tile, "x repeat_times"},
    {"transpose", convert_transpose},
    {"tril", convert_triangle<true>},
    {"triu", convert_triangle<false>},
    {"unbind", convert_unstack},
    {"unsqueeze", convert_unsqueeze, "x axis"},
    {"unstack", convert_unstack},
});

}  // namespace

Converters shape_converters() { return kConverters; }

}  // namespace cinter::paddle_import
