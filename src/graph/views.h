#pragma once

#include <vector>

#include "base/indices.h"
#include "cinter/builder.h"
#include "graph/program.h"

/// A view is an op that only says where its one operand's elements are: a broadcast, reshape,
/// transpose, slice or unpack. It costs nothing inside a kernel.
namespace cinter {

[[nodiscard]] bool is_view(const Node& node);
[[nodiscard]] inline bool is_view(Value x) { return x.producer() && is_view(*x.producer()); }

/// Whether `node` can go on with the epilogue that gives it an operand: each of its elements takes
/// one of that operand's, and none is dropped or repeated.
[[nodiscard]] bool continues_an_epilogue(const Node& node);

/// Where the element at `indices` of a view, or of a pack, lies in its operand.
[[nodiscard]] Indices operand_indices(const Program& program, const Node& view,
                                      const Indices& indices);

/// The element at `indices` of shape `from`, in shape `to`.
[[nodiscard]] Indices reshape_indices(const Indices& indices, const Shape& from, const Shape& to);

/// A list with an entry for each axis of a transpose's result, in the order of its operand's axes.
template <class List>
[[nodiscard]] List before_transpose(const std::vector<int>& permutation, const List& list) {
  List result = list;
  for (std::size_t axis = 0; axis < list.size(); ++axis) result[permutation[axis]] = list[axis];
  return result;
}

/// The first value behind `value` that is no view.
[[nodiscard]] ValueId behind_views(const Program& program, ValueId value);

/// Where the element at `indices` of `value` lies in the value behind its views.
[[nodiscard]] Dim position_behind_views(const Program& program, ValueId value, Indices indices);

/// Whether the views of `value` repeat one element in each `run` of places along `axis`.
[[nodiscard]] bool repeats_along(const Program& program, ValueId value, int axis, const Dim& run);

/// Whether the last axis of `value` is contiguous in the value behind its views.
[[nodiscard]] bool has_contiguous_rows(const Program& program, ValueId value);
/// The same, for the axis before the last.
[[nodiscard]] bool has_contiguous_columns(const Program& program, ValueId value);

}  // namespace cinter
