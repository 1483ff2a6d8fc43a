// Constants, shapes as values, and ops that rearrange elements.

#include <algorithm>
#include <array>

#include "import/common/idioms.h"
#include "import/onnx/table.h"
#include "ops/ops.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

Outputs convert_constant(Call& call) {
  Builder& builder = call.builder();
  if (const auto tensor = call.find<StoredTensor>("value")) return call.constant(*tensor);
  if (const auto tensor = call.find<StoredTensor>("sparse_value")) return call.constant(*tensor);
  if (const auto value = call.find<int64_t>("value_int")) return size_value(builder, *value);
  if (const auto values = call.find<Ints>("value_ints")) {
    return size_vector(builder, Shape(values->begin(), values->end()));
  }
  if (const auto value = call.find<float>("value_float")) {
    return scalar(builder, Scalar::from_double(DType::kF32, *value));
  }
  if (const auto values = call.find<std::vector<float>>("value_floats")) {
    const Tensor tensor(DType::kF32, {std::ssize(*values)});
    std::ranges::copy(*values, tensor.elements<float>().begin());
    return builder.emit(op::Constant{tensor});
  }
  call.expect_all_used();
  fail("attribute 'value' is missing");
}

Outputs convert_constant_of_shape(Call& call) {
  const auto fill = call.find<StoredTensor>("value");
  return broadcast_to(fill ? reshape(call.constant(*fill), {})
                           : scalar(call.builder(), Scalar::from_int(DType::kF32, 0)),
                      call.dims(0));
}

Outputs convert_shape(Call& call) {
  const Shape& shape = call.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) {
    return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto start = place(call.integer("start", 0));
  return size_vector(call.builder(),
                     Shape(start, std::max(start, place(call.integer("end", rank)))));
}

Outputs convert_size(Call& call) { return size_value(call.builder(), call.input(0).type().size()); }

Outputs convert_range(Call& call) {
  call.expect("stash_type", 1);
  return importing::range(call.site(), call.input(0), call.input(1), call.input(2));
}

Outputs convert_eye_like(Call& call) {
  const Value x = call.input(0);
  expect_rank(x, 2, "the input");
  Builder& builder = call.builder();
  const Value diagonal = positions(builder, x.shape(), 1) - positions(builder, x.shape(), 0);
  const auto type = call.find<int64_t>("dtype");
  return cast(equal(diagonal, size_value(builder, call.integer("k", 0))),
              type ? dtype_of(*type) : x.dtype());
}

/// A shape that is a model input is specialised to a constant, since a 0 or -1 in it changes what
/// the other sizes mean.
Outputs convert_reshape(Call& call) {
  const Value x = call.input(0);
  const Shape shape = call.dims(call.input(1), "the shape", /*fixes_inputs=*/true);
  using importing::Zero;
  return reshape_with_wildcards(call.site(), x, shape,
                                call.flag("allowzero") ? Zero::kEmpty : Zero::kCopied);
}

Outputs convert_flatten(Call& call) { return flatten(call.input(0), call.integer("axis", 1)); }

Outputs convert_squeeze(Call& call) {
  const Value x = call.input(0);
  if (const std::optional<Ints> axes = call.moved_ints(1, 13, "axes")) return squeeze(x, *axes);
  return importing::squeeze_all(call.site(), x);
}

Outputs convert_unsqueeze(Call& call) {
  return unsqueeze(call.input(0), call.opset() < 13 ? call.get<Ints>("axes") : call.ints(1));
}

Outputs convert_expand(Call& call) {
  const Value x = call.input(0);
  return broadcast_to(x, broadcast_shapes(x.shape(), call.dims(1)));
}

Outputs convert_tile(Call& call) { return tile(call.input(0), call.dims(1)); }

Outputs convert_transpose(Call& call) {
  const Value x = call.input(0);
  Axes reversed = axes_from(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, normalize_axes(call.find<Ints>("perm").value_or(reversed), x.rank()));
}

Outputs convert_concat(Call& call) { return concat(call.inputs(), call.get<int64_t>("axis")); }

Outputs convert_split(Call& call) {
  const Value x = call.input(0);
  const int axis = normalize_axis(call.integer("axis", 0), x.rank());
  const int count = call.output_count();
  std::optional<std::vector<Dim>> lengths = call.moved_dims(1, 13, "split");
  if (!lengths && count > 0) {
    const std::optional<int64_t> parts = call.find<int64_t>("num_outputs");
    if (parts && *parts != count)
      fail("num_outputs is {}, but there are {} outputs", *parts, count);
    // Only `num_outputs` lets the last part be shorter.
    const Dim& whole = x.shape()[axis];
    lengths.emplace(count, parts ? ceil_div(whole, count) : floor_div(whole, count));
    if (parts) lengths->back() = whole - lengths->front() * (count - 1);
  }
  if (!lengths || std::ssize(*lengths) != count)
    fail("each of the {} outputs needs one length", count);
  return split(x, axis, *lengths);
}

std::optional<std::vector<Dim>> slice_bounds(Call& call, int i, std::string_view name) {
  const Value bounds = call.opset() < 10 ? Value() : call.optional_input(i);
  if (!bounds || !is_integer(bounds.dtype()) || call.site().evaluator().known(bounds))
    return call.moved_dims(i, 10, name);
  // A run may give the greatest integer for the end of the axis, which no symbol can hold.
  for (const Dim& size : call.input(0).shape())
    call.builder().require(
        {size, Guard::Relation::kAtMost, kMaxDim - 1, "the axis is too long", ""});
  return call.dims(clip(bounds, -kMaxDim, kMaxDim), name);
}

Outputs convert_slice(Call& call) {
  Value x = call.input(0);
  const std::optional<std::vector<Dim>> starts = slice_bounds(call, 1, "starts");
  const std::optional<std::vector<Dim>> ends = slice_bounds(call, 2, "ends");
  if (!starts || !ends) fail("the starts or the ends are missing");
  const int count = static_cast<int>(starts->size());
  const std::vector<int> axes =
      normalize_axes(call.moved_ints(3, 10, "axes").value_or(axes_from(0, count)), x.rank());
  const Ints steps = call.optional_input(4) ? call.ints(4) : Ints(count, 1);
  if (std::ssize(*ends) != count || std::ssize(axes) != count || std::ssize(steps) != count) {
    fail("there are {} starts, {} ends, {} axes and {} steps", count, ends->size(), axes.size(),
         steps.size());
  }
  for (int i = 0; i < count; ++i) x = slice_range(x, axes[i], (*starts)[i], (*ends)[i], steps[i]);
  return x;
}

Outputs convert_pad(Call& call) {
  const Value x = call.input(0);
  const std::vector<Dim> cells = call.moved_dims(1, 11, "pads").value_or(std::vector<Dim>());
  const std::vector<int> axes =
      normalize_axes(call.optional_input(3) ? call.ints(3) : axes_from(0, x.rank()), x.rank());
  if (cells.size() != 2 * axes.size()) fail("{} pads don't fit {} axes", cells.size(), axes.size());
  std::vector<Padding> paddings(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i)
    paddings[axes[i]] = {cells[i], cells[axes.size() + i]};

  const Value given =
      call.opset() < 11 ? scalar_like(x, call.real("value", 0)) : call.optional_input(2);
  const auto border = call.choice<std::optional<Border>>("mode", {{"constant", std::nullopt},
                                                                  {"edge", Border::kEdge},
                                                                  {"reflect", Border::kReflect},
                                                                  {"wrap", Border::kWrap}});
  if (border) return pad(x, paddings, *border);
  return pad(x, paddings, given ? reshape(given, {}) : scalar_like(x, 0));
}

Outputs convert_trilu(Call& call) {
  const Value diagonal =
      call.optional_input(1) ? reshape(call.input(1), {}) : size_value(call.builder(), 0);
  return (call.flag("upper", true) ? upper_triangle : lower_triangle)(call.input(0), diagonal);
}

template <Value (*kRearrange)(Value, int64_t, BlockOrder)>
Outputs blocks(Call& call) {
  const auto order = call.choice<BlockOrder>(
      "mode", {{"DCR", BlockOrder::kBlockMajor}, {"CRD", BlockOrder::kChannelMajor}});
  return kRearrange(call.input(0), call.get<int64_t>("blocksize"), order);
}

constexpr auto kConverters = std::to_array<Converter>({
    {"Concat", convert_concat},
    {"Constant", convert_constant},
    {"ConstantOfShape", convert_constant_of_shape, 9},
    {"DepthToSpace", blocks<depth_to_space>},
    {"Expand", convert_expand, 8},
    {"EyeLike", convert_eye_like, 9},
    {"Flatten", convert_flatten},
    {"Pad", convert_pad},
    {"Range", convert_range, 11},
    {"Reshape", convert_reshape},
    {"Shape", convert_shape},
    {"Size", convert_size},
    {"Slice", convert_slice},
    {"SpaceToDepth", blocks<space_to_depth>},
    {"Split", convert_split},
    {"Squeeze", convert_squeeze},
    {"Tile", convert_tile},
    {"Transpose", convert_transpose},
    {"Trilu", convert_trilu, 14},
    {"Unsqueeze", convert_unsqueeze},
});

}  // namespace

std::span<const Converter> shape_converters() { return kConverters; }

}  // namespace cinter::onnx_import
