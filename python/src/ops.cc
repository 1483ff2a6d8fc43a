// `cinter.ops`: the composite ops, with the defaults and keywords that numpy's users expect.

#include <numeric>

#include <nanobind/stl/map.h>

#include "values.h"

namespace cinter::python {
namespace {

using namespace ops;
using Ints = OneOrMany<int64_t>;
using Text = const std::string&;
using MaybeText = const std::optional<std::string>&;
using MaybeNumber = const std::optional<Operand<ValueObject>>&;

template <class Function, class... Extra>
void def(nb::module_& m, const char* name, Function function, const Extra&... extra) {
  m.def(name, as_op(name, +function), "x"_a, extra...);
}

Value beside(Value x, MaybeNumber number) {
  return number ? value_of(*number, x.builder(), x.dtype()) : Value();
}

Axes all_axes(Value x) {
  Axes axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Reduced reduced(bool keepdims) { return keepdims ? kKeepDims : Reduced::kDropped; }

std::optional<ScalarOp> combiner_of(MaybeText name) {
  return name ? std::optional(scalar_op(*name)) : std::nullopt;
}

void bind_elementwise(nb::module_& m) {
  using Row = std::pair<const char*, Value (*)(Value)>;
  for (const auto& [name, function] : std::initializer_list<Row>{
           {"rsqrt", rsqrt},
           {"is_nan", is_nan},
           {"is_inf", is_inf},
           {"sign", sign},
           {"gelu", gelu},
           {"gelu_tanh", gelu_tanh},
           {"hard_swish", hard_swish},
           {"softplus", softplus},
           {"softsign", softsign},
           {"mish", mish},
       }) {
    def(m, name, function);
  }
  def(m, "cast", ops::cast, "dtype"_a);
  def(m, "bitcast", ops::bitcast, "dtype"_a);
  def(m, "elu", elu, "alpha"_a = 1.0);
  def(m, "celu", celu, "alpha"_a = 1.0);
  def(m, "silu", silu, "sharpness"_a = 1.0);
  def(m, "hard_sigmoid", hard_sigmoid, "slope"_a = 0.2, "offset"_a = 0.5);
  def(
      m, "leaky_relu",
      [](Value x, const Operand<ValueObject>& slope) { return leaky_relu(x, beside(x, slope)); },
      "slope"_a = 0.01);
  def(
      m, "clip",
      [](Value x, MaybeNumber low, MaybeNumber high) {
        const Value least = beside(x, low);
        return clip(x, least, beside(x, high));
      },
      "low"_a = nb::none(), "high"_a = nb::none());
}

Value permuted(Value x, const std::optional<std::vector<int>>& axes) {
  const Axes all = all_axes(x);
  std::vector<int> order = axes.value_or(std::vector<int>(all.rbegin(), all.rend()));
  for (int& axis : order) axis += axis < 0 ? x.rank() : 0;
  return transpose(x, order);
}

Value padded(Value x, const std::vector<std::pair<Dim, Dim>>& widths,
             const Operand<ValueObject>& fill, MaybeText border) {
  std::vector<Padding> paddings;
  for (const auto& [low, high] : widths) paddings.push_back({low, high});
  if (!border) return pad(x, paddings, beside(x, fill));
  return pad(x, paddings, choice<Border>("border", *border, {"edge", "reflect", "wrap"}));
}

template <Value (*kTriangle)(Value, Value)>
Value triangle(Value x, const Operand<ValueObject>& diagonal) {
  return kTriangle(x, value_of(diagonal, x.builder(), DType::kI64));
}

template <Value (*kMove)(Value, int64_t, BlockOrder)>
Value by_blocks(Value x, int64_t block, Text order) {
  return kMove(x, block, choice<BlockOrder>("order", order, {"block_major", "channel_major"}));
}

void bind_movement(nb::module_& m) {
  def(m, "broadcast_to", broadcast_to, "shape"_a);
  def(m, "reshape", reshape_inferring, "shape"_a, "One size may be -1.");
  def(m, "transpose", permuted, "axes"_a = nb::none());
  def(m, "move_axis", move_axis, "source"_a, "destination"_a);
  def(m, "squeeze", [](Value x, const Ints& axis) { return squeeze(x, as_list(axis)); }, "axis"_a);
  def(
      m, "unsqueeze", [](Value x, const Ints& axis) { return unsqueeze(x, as_list(axis)); },
      "axis"_a);
  def(m, "flatten", flatten, "axis"_a = 1, "A matrix whose rows are the axes before `axis`.");
  def(m, "slice", ops::slice, "axis"_a, "start"_a, "length"_a);
  def(m, "flip", flip, "axis"_a);
  def(
      m, "split",
      [](Value x, const Shape& lengths, int64_t axis) { return split(x, axis, lengths); },
      "lengths"_a, "axis"_a = 0);
  m.def("concat",
        as_op(
            "concat", +[](Xs xs, int64_t axis) { return concat(values_of(xs), axis); }),
        "parts"_a, "axis"_a = 0);
  def(m, "tile", tile, "repeats"_a);
  def(m, "pad", padded, "widths"_a, "fill"_a = 0, nb::kw_only(), "border"_a = nb::none(),
      "A (low, high) for each axis. `border` is 'edge', 'reflect' or 'wrap'.");
  def(m, "upper_triangle", triangle<upper_triangle>, "diagonal"_a = 0);
  def(m, "lower_triangle", triangle<lower_triangle>, "diagonal"_a = 0);
  def(m, "depth_to_space", by_blocks<depth_to_space>, "block"_a, "order"_a = "block_major");
  def(m, "space_to_depth", by_blocks<space_to_depth>, "block"_a, "order"_a = "block_major");
}

void bind_checking(nb::module_& m) {
  def(m, "isclose", isclose, "other"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false);
  def(m, "assert_true", assert_true, "message"_a, "only_warning"_a = false,
      "Gives the condition. A run fails, or warns, unless all of it is true.");
}

void bind_indexing(nb::module_& m) {
  def(m, "take", take, "indices"_a, "axis"_a);
  def(m, "take_along_axis", take_along_axis, "indices"_a, "axis"_a);
  def(
      m, "put_along_axis",
      [](Value x, Value indices, Value updates, int64_t axis, MaybeText how) {
        return put_along_axis(x, indices, updates, axis, combiner_of(how));
      },
      "indices"_a, "updates"_a, "axis"_a, "combiner"_a = nb::none());
  def(m, "gather_nd", gather_nd, "indices"_a, "batch_rank"_a = 0);
  def(
      m, "scatter_nd",
      [](Value x, Value indices, Value updates, MaybeText how) {
        return scatter_nd(x, indices, updates, combiner_of(how));
      },
      "indices"_a, "updates"_a, "combiner"_a = nb::none());
  def(m, "one_hot", one_hot, "depth"_a, "axis"_a = -1);
  def(m, "nonzero", nonzero, "The coordinates, as i64[rank, count].");
}

void bind_reductions(nb::module_& m) {
  using Reduction = std::pair<const char*, Value (*)(Value, const Axes&, Reduced)>;
  for (const Reduction& row : std::initializer_list<Reduction>{
           {"sum", sum},
           {"prod", prod},
           {"mean", mean},
           {"max", reduce_max},
           {"min", reduce_min},
           {"all", all},
           {"any", any},
           {"variance", variance},
           {"l1_norm", l1_norm},
           {"l2_norm", l2_norm},
           {"sum_of_squares", sum_of_squares},
           {"log_sum_exp", log_sum_exp},
       }) {
    const auto function = [row](X x, const std::optional<Ints>& axis, bool keepdims) {
      return Call(x)(row.first, [&] {
        return row.second(x, axis ? as_list(*axis) : all_axes(x), reduced(keepdims));
      });
    };
    m.def(row.first, function, "x"_a, "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false);
  }
  const auto def_search = [&]<auto kFind>(const char* name) {
    def(
        m, name,
        [](Value x, int64_t axis, bool keepdims, bool last) {
          return kFind(x, axis, reduced(keepdims), last ? Tie::kLast : Tie::kFirst);
        },
        "axis"_a, nb::kw_only(), "keepdims"_a = false, "last"_a = false);
  };
  def_search.operator()<argmax>("argmax");
  def_search.operator()<argmin>("argmin");
  def(
      m, "cumulative",
      [](Value x, Text combiner, int64_t axis, bool exclusive, bool reverse) {
        return cumulative(scalar_op(combiner), x, axis, {exclusive, reverse});
      },
      "combiner"_a, "axis"_a, nb::kw_only(), "exclusive"_a = false, "reverse"_a = false);
  def(
      m, "cumsum",
      [](Value x, int64_t axis, bool exclusive, bool reverse) {
        return cumsum(x, axis, {exclusive, reverse});
      },
      "axis"_a, nb::kw_only(), "exclusive"_a = false, "reverse"_a = false);
  def(m, "top_k", top_k, "k"_a, "axis"_a = -1, nb::kw_only(), "largest"_a = true,
      "The values and their indices, best first.");
}

/// For all axes of space, or for each.
template <class T>
T along(const OneOrMany<T>& setting, int axis, int count, std::string_view name) {
  if (const T* all = std::get_if<T>(&setting)) return *all;
  const std::vector<T>& each = std::get<1>(setting);
  if (std::ssize(each) != count) fail("{} has {} items, for {} axes", name, each.size(), count);
  return each[axis];
}

/// For both ends of every axis, or for each axis: one count, or a low and a high one.
using Margins = std::variant<int64_t, std::vector<Ints>>;

Windows windows(Value x, const Ints& size, const Ints& stride, const Margins& padding,
                const Ints& dilation) {
  const int count = x.rank() - 2;
  const auto* all = std::get_if<int64_t>(&padding);
  const OneOrMany<Ints> margins = all ? OneOrMany<Ints>(Ints(*all)) : std::get<1>(padding);
  Windows result;
  for (int axis = 0; axis < count; ++axis) {
    const Ints ends = along(margins, axis, count, "padding");
    result.push_back({along(size, axis, count, "the window"), along(stride, axis, count, "stride"),
                      along(dilation, axis, count, "dilation"), along(ends, 0, 2, "a padding"),
                      along(ends, 1, 2, "a padding")});
  }
  return result;
}

Value convolved(Value x, Value weights, MaybeX bias, const Ints& stride, const Margins& padding,
                const Ints& dilation, int64_t groups) {
  std::vector<int64_t> size;
  for (int axis = 2; axis < weights.rank(); ++axis) size.push_back(weights.shape()[axis].value());
  return conv(x, weights, or_absent(bias), windows(x, size, stride, padding, dilation), groups);
}

Value resized(Value x, const std::map<int64_t, Dim>& lengths, Text filter, Text alignment,
              Text rounding, double cubic_slope, bool exclude_outside) {
  std::vector<ResizedAxis> axes;
  for (const auto& [axis, length] : lengths) axes.push_back({axis, length, {}});
  return resize(
      x, axes,
      {choice<Resampling::Filter>("filter", filter, {"nearest", "linear", "cubic"}),
       choice<Resampling::Alignment>(
           "alignment", alignment,
           {"edges", "edges_or_first", "middles", "end_cells", "first_cells"}),
       choice<Resampling::Rounding>("rounding", rounding, {"half_down", "half_up", "down", "up"}),
       cubic_slope, exclude_outside});
}

void bind_layers(nb::module_& m) {
  const auto gain = "gain"_a = nb::none();
  const auto bias = "bias"_a = nb::none();
  const auto epsilon = "epsilon"_a = 1e-5;
  const auto last = "axis"_a = -1;
  def(m, "matmul", matmul, "y"_a);
  def(m, "softmax", [](Value x, const Ints& axis) { return softmax(x, as_list(axis)); }, last);
  def(
      m, "log_softmax", [](Value x, const Ints& axis) { return log_softmax(x, as_list(axis)); },
      last);
  def(
      m, "layer_norm",
      [](Value x, MaybeX g, MaybeX b, const Ints& axis, double e) {
        return layer_norm(x, as_list(axis), g ? *g : scalar_like(x, 1), or_absent(b), e);
      },
      gain, bias, nb::kw_only(), last, epsilon);
  def(
      m, "rms_norm",
      [](Value x, MaybeX g, const Ints& axis, double e) {
        return rms_norm(x, as_list(axis), g ? *g : scalar_like(x, 1), e);
      },
      gain, nb::kw_only(), last, epsilon);
  def(m, "batch_norm", batch_norm, "gain"_a, "bias"_a, "mean"_a, "variance"_a, nb::kw_only(),
      epsilon);
  def(m, "instance_norm", instance_norm, "gain"_a, "bias"_a, nb::kw_only(), epsilon);
  def(m, "group_norm", group_norm, "groups"_a, "gain"_a, "bias"_a, nb::kw_only(), epsilon);

  const auto padding = "padding"_a = 0;
  const auto dilation = "dilation"_a = 1;
  def(m, "conv", convolved, "weights"_a, bias, nb::kw_only(), "stride"_a = 1, padding, dilation,
      "groups"_a = 1, "[batch, channels, space...] under [outputs, channels / groups, window...].");
  def(
      m, "max_pool",
      [](Value x, const Ints& size, const std::optional<Ints>& stride, const Margins& margins,
         const Ints& gaps, bool ceil_mode) {
        return max_pool(x, {windows(x, size, stride.value_or(size), margins, gaps), ceil_mode});
      },
      "size"_a, nb::kw_only(), "stride"_a = nb::none(), padding, dilation, "ceil_mode"_a = false);
  def(
      m, "average_pool",
      [](Value x, const Ints& size, const std::optional<Ints>& stride, const Margins& margins,
         const Ints& gaps, bool ceil_mode, bool counts) {
        return average_pool(x, {windows(x, size, stride.value_or(size), margins, gaps), ceil_mode},
                            counts);
      },
      "size"_a, nb::kw_only(), "stride"_a = nb::none(), padding, dilation, "ceil_mode"_a = false,
      "count_padding"_a = false);
  def(m, "resize", resized, "lengths"_a, nb::kw_only(), "filter"_a = "nearest",
      "alignment"_a = "edges", "rounding"_a = "half_down", "cubic_slope"_a = -0.75,
      "exclude_outside"_a = false, "`lengths` maps axes to their new sizes.");
}

std::vector<ValueObject> custom_op(Text name, const nb::args& operands) {
  const auto xs = expect<std::vector<ValueObject>>(operands, "the operands", "Values");
  const Call call(xs);
  return call(name, [&] { return custom(call.builder(), name, values_of(xs)); });
}

}  // namespace

void bind_ops(nb::module_& ops) {
  bind_elementwise(ops);
  bind_movement(ops);
  bind_checking(ops);
  bind_indexing(ops);
  bind_reductions(ops);
  bind_layers(ops);
  ops.def("custom", custom_op, "name"_a, "operands"_a, "The results of an op from `register_op`.");
}

}  // namespace cinter::python
