// Tensor arrays, which are what Python's lists become in a loop. We keep the elements stacked.

#include <array>

#include "import/paddle/table.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

Value elements_of(Call& call) {
  const Value stack = call.array("x");
  if (!stack) fail("the array is empty");
  return stack;
}

Outputs convert_create(Call& call) {
  call.ignore("dtype");
  return Values();
}

Outputs convert_length(Call& call) {
  const Value stack = call.array("x");
  return size_vector(call.builder(), {stack ? stack.shape()[0] : 0});
}

Outputs convert_read(Call& call) {
  return take(elements_of(call), call.scalar("i", DType::kI64), 0);
}

/// Replaces an element, or adds one at the end.
Outputs convert_write(Call& call) {
  const Value element = unsqueeze(call.tensor(), {0});
  const Value stack = call.array("array");
  const Dim place = call.dim("i");
  call.builder().require({place, Guard::Relation::kAtMost, stack ? stack.shape()[0] : 0,
                          "an array can't have a gap", ""});
  if (!stack) return element;
  if (place == stack.shape()[0]) return concat({stack, element}, 0);
  return concat({slice(stack, 0, 0, place), element, slice_range(stack, 0, place + 1, INT64_MAX)},
                0);
}

Outputs convert_join(Call& call) {
  const Value stack = elements_of(call);
  if (call.flag("use_stack")) return move_axis(stack, 0, call.integer("axis", 0));
  const int axis = normalize_axis(call.integer("axis", 0), stack.rank() - 1);
  Shape shape(stack.shape().begin() + 1, stack.shape().end());
  shape[axis] *= stack.shape()[0];
  return reshape(move_axis(stack, 0, axis), shape);
}

constexpr auto kConverters = std::to_array<Converter>({
    {"array_length", convert_length},
    {"array_read", convert_read, "x i"},
    {"array_to_tensor", convert_join},
    {"array_write", convert_write, "array x i"},
    {"create_array", convert_create, ""},
    {"slice_array_dense", convert_read, "x i"},
});

}  // namespace

Converters array_converters() { return kConverters; }

}  // namespace cinter::paddle_import
