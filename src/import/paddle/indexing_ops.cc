// Slices, and ops that pick elements by data.

#include <algorithm>
#include <array>

#include "import/paddle/table.h"
#include "ops/attention.h"
#include "ops/indexing.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

/// The slice of `x` that the op's bounds give. Axes listed in `dropped_name` are indexed and
/// removed.
Value part_of(Call& call, Value x, std::string_view steps_name, std::string_view dropped_name) {
  call.ignore("infer_flags");
  const std::vector<int> axes = normalize_axes(call.ints("axes"), x.rank());
  const std::vector<int> dropped = normalize_axes(call.ints(dropped_name, {}), x.rank());
  const Shape starts = call.dims("starts");
  const Shape ends = call.dims("ends");
  const Ints steps = call.ints(steps_name, Ints(axes.size(), 1));
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
    fail("there are {} starts, {} ends, {} axes and {} steps", starts.size(), ends.size(),
         axes.size(), steps.size());
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    // The limits of i32 mean the ends of the axis. In the old format, so did -1 with a negative
    // step.
    const auto bound = [](const Dim& place) -> Dim {
      if (place.is_constant() && place.value() >= INT32_MAX) return INT64_MAX;
      return place.is_constant() && place.value() <= -INT32_MAX ? -INT64_MAX : place;
    };
    const bool to_start = call.scope().context().program.is_legacy && steps[i] < 0 && ends[i] == -1;
    if (std::ranges::count(dropped, axes[i]) > 0) {
      x = slice(slice_range(x, axes[i], starts[i], INT64_MAX), axes[i], 0, 1);
    } else {
      x = slice_range(x, axes[i], bound(starts[i]), bound(to_start ? INT32_MIN : ends[i]),
                      steps[i]);
    }
  }
  return squeeze(x, {dropped.begin(), dropped.end()});
}

Outputs convert_slice(Call& call) {
  return part_of(call, call.tensor(), "strides", "decrease_axis");
}

Outputs convert_set_value(Call& call) {
  call.ignore("dtype shape");
  const Value x = call.tensor();
  const Value values = call.has_operand("values")
                           ? cast(call.tensor("values"), x.dtype())
                           : reshape(call.constant("values", x.dtype()), call.dims("shape"));
  const Value everywhere = reshape(arange(call.builder(), x.type().size()), x.shape());
  Value places = part_of(call, everywhere, "steps", "decrease_axes");
  while (places.rank() < values.rank()) places = unsqueeze(places, {0});
  const Value flat = scatter_nd(reshape(x, {x.type().size()}), unsqueeze(places, {-1}),
                                broadcast_to(values, places.shape()));
  return reshape(flat, x.shape());
}

Outputs convert_embedding(Call& call) {
  call.ignore("sparse is_sparse remote_prefetch");
  const Value table = call.tensor("weight");
  expect_rank(table, 2, "the table");
  if (!is_integer(call.tensor().dtype())) fail("the ids must be integers");
  const Value ids = cast(call.tensor(), DType::kI64);
  // A negative id must not count from the end. Without its sign bit, it is far out of range.
  const Value rows = take(table, ids & size_value(call.builder(), INT64_MAX), 0);
  const int64_t padding = call.integer("padding_idx", -1);
  if (padding == -1) return rows;
  return where(unsqueeze(equal(ids, size_value(call.builder(), padding)), {-1}), 0, rows);
}

Outputs convert_gather(Call& call) {
  call.ignore("overwrite");
  const Value index = call.tensor("index");
  return take(call.tensor(), index.rank() == 2 ? squeeze(index, {1}) : index,
              call.integer("axis", 0));
}

Outputs convert_gather_nd(Call& call) { return gather_nd(call.tensor(), call.tensor("index")); }

Outputs convert_take_along_axis(Call& call) {
  return take_along_axis(call.tensor(), call.tensor("index"), call.integer("axis"));
}

Outputs convert_one_hot(Call& call) {
  const Dim depth = call.dim("depth");
  return cast(one_hot(in_range(call.tensor(), depth), depth, -1), call.dtype(DType::kF32));
}

Outputs convert_nonzero(Call& call) { return transpose(nonzero(call.tensor("condition")), {1, 0}); }

Outputs convert_masked_select(Call& call) {
  const Values both = broadcast_together({call.tensor(), call.tensor("mask")});
  const Shape flat{both[0].type().size()};
  return compress(reshape(both[0], flat), reshape(both[1], flat), 0);
}

Outputs ranked(const Ranking& ranking) {
  return std::vector<Values>{{ranking.values}, {ranking.indices}};
}

Outputs convert_topk(Call& call) {
  call.ignore("sorted");
  return ranked(
      top_k(call.tensor(), call.dim("k"), call.integer("axis", -1), call.flag("largest", true)));
}

Outputs convert_argsort(Call& call) {
  call.ignore("stable");
  const Value x = call.tensor();
  const int axis = normalize_axis(call.integer("axis", -1), x.rank());
  return ranked(top_k(x, x.shape()[axis], axis, call.flag("descending")));
}

Outputs convert_index_sample(Call& call) {
  return take_along_axis(call.tensor(), call.tensor("index"), 1);
}

Outputs convert_put_along_axis(Call& call) {
  call.expect("include_self", 1);
  call.ignore("broadcast");
  const Value index = call.tensor("index");
  return put_along_axis(
      call.tensor(), index, broadcast_to(call.tensor("values"), index.shape()),
      call.integer("axis"),
      call.choice<std::optional<ScalarOp>>(
          "reduce", {{"assign", std::nullopt}, {"add", ScalarOp::kAdd}, {"mul", ScalarOp::kMul}}));
}

/// Without `overwrite`, each row that is named becomes the sum of its updates.
Outputs convert_scatter(Call& call) {
  const Value x = call.tensor();
  const Value index = reshape_inferring(call.tensor("index"), {-1, 1});
  const Value updates = slice(call.tensor("updates"), 0, 0, index.shape()[0]);
  if (call.flag("overwrite", true)) return scatter_nd(x, index, updates);
  const Value cleared = scatter_nd(x, index, call.builder().full(updates.shape(), 0, x.dtype()));
  return scatter_nd(cleared, index, updates, ScalarOp::kAdd);
}

Outputs convert_scatter_nd_add(Call& call) {
  return scatter_nd(call.tensor(), call.tensor("index"), call.tensor("updates"), ScalarOp::kAdd);
}

/// `x[indices] = value`, as in numpy.
Outputs convert_index_put(Call& call) {
  const Value x = call.tensor();
  const Value value = call.tensor("value");
  const Values indices = call.list("indices");
  const bool adds = call.flag("accumulate");
  const auto is_mask = [](Value index) { return index.dtype() == DType::kBool; };
  if (indices.size() == 1 && is_mask(indices[0]) && value.type().size() == 1 && !adds) {
    const Value mask = unsqueeze(indices[0], axes_from(indices[0].rank(), x.rank()));
    return where(broadcast_to(mask, x.shape()), reshape(value, {}), x);
  }
  Values coordinates;
  for (const Value index : indices) {
    if (!is_mask(index)) {
      coordinates.push_back(unsqueeze(cast(index, DType::kI64), {-1}));
      continue;
    }
    for (const Value column : split(transpose(nonzero(index), {1, 0}), 1, Shape(index.rank(), 1)))
      coordinates.push_back(column);
  }
  const Value places = concat(broadcast_together(coordinates), -1);
  return scatter_nd(x, places, broadcast_to(value, gather_nd(x, places).shape()),
                    adds ? std::optional(ScalarOp::kAdd) : std::nullopt);
}

constexpr auto kConverters = std::to_array<Converter>({
    {"argsort", convert_argsort, "x", "out indices"},
    {"embedding", convert_embedding, "x weight"},
    {"gather", convert_gather, "x index axis"},
    {"gather_nd", convert_gather_nd, "x index"},
    {"index_put", convert_index_put, "x indices value"},
    {"index_sample", convert_index_sample, "x index"},
    {"index_select", convert_gather, "x index"},
    {"masked_select", convert_masked_select, "x mask"},
    {"nonzero", convert_nonzero, "condition"},
    {"one_hot", convert_one_hot, "x depth"},
    {"put_along_axis", convert_put_along_axis, "x index values"},
    {"scatter", convert_scatter, "x index updates"},
    {"scatter_nd_add", convert_scatter_nd_add, "x index updates"},
    {"set_value", convert_set_value, "x starts ends steps"},
    {"set_value_with_tensor", convert_set_value, "x values starts ends steps"},
    {"slice", convert_slice, "x starts ends"},
    {"strided_slice", convert_slice, "x starts ends strides"},
    {"take_along_axis", convert_take_along_axis, "x index"},
    {"topk", convert_topk, "x k", "out indices"},
});

}  // namespace

Converters indexing_converters() { return kConverters; }

}  // namespace cinter::paddle_import
