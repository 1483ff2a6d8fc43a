// Ops that make tensors from sizes and numbers, and ops that only pass them on.

#include <algorithm>
#include <array>

#include "import/common/idioms.h"
#include "import/paddle/table.h"
#include "ops/indexing.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

Value filled(Call& call, const Shape& shape, DType dtype) {
  return broadcast_to(call.scalar("value", dtype), shape);
}

/// In JSON, a variable that only a loop defines starts as a scalar, which is declared with the
/// shape that it will have. Nothing reads it, but we need that rank from the start.
Outputs convert_full(Call& call) {
  const Description& program = call.scope().context().program;
  Shape shape = call.dims("shape");
  if (shape.empty() && !program.is_legacy) {
    for (const int64_t size : program.type_of(call.operation().name).shape)
      shape.emplace_back(size == -1 ? 1 : size);
  }
  return filled(call, shape, call.dtype());
}

Outputs convert_empty(Call& call) {
  return call.builder().full(call.dims("shape"), 0, call.dtype());
}

Outputs convert_full_like(Call& call) {
  const Value x = call.tensor();
  return filled(call, x.shape(), call.dtype(x.dtype()));
}

Outputs convert_full_like_batch(Call& call) {
  const Value x = call.tensor();
  Shape shape = call.dims("shape");
  const int axis =
      normalize_axis(call.integer("output_dim_idx", 0), static_cast<int>(shape.size()));
  shape[axis] = x.shape()[normalize_axis(call.integer("input_dim_idx", 0), x.rank())];
  return filled(call, shape, call.dtype());
}

Outputs convert_full_int_array(Call& call) {
  return call.constant("value", call.dtype(DType::kI64));
}

Outputs convert_assign_value(Call& call) {
  call.ignore("output");
  return reshape(call.constant("values", call.dtype()), call.dims("shape"));
}

Outputs convert_arange(Call& call) {
  const Value start = call.tensor("start");
  const Value values =
      importing::range(call.site(), start, call.tensor("end"), call.tensor("step"));
  return cast(values, call.dtype(start.dtype()));
}

template <DType kDType>
Outputs convert_shape(Call& call) {
  return cast(size_vector(call.builder(), call.tensor().shape()), kDType);
}

Outputs convert_numel(Call& call) {
  return size_value(call.builder(), call.tensor().type().size());
}

Outputs convert_assign(Call& call) {
  call.ignore("output dst_place_type");
  return call.tensor();
}

Outputs convert_list(Call& call) { return call.scope().tensors(call.variables("x")); }

Outputs convert_eye(Call& call) {
  const Dim rows = call.dim("num_rows");
  const Dim columns = call.has("num_columns") ? call.dim("num_columns") : -1;
  return cast(one_hot(arange(call.builder(), rows), columns == -1 ? rows : columns, -1),
              call.dtype());
}

Outputs convert_linspace(Call& call) {
  const DType dtype = call.dtype();
  if (!is_float(dtype)) fail("only floats are supported, and not {}", name_of(dtype));
  const auto exact = [](Value x) { return cast(x, DType::kF64); };
  const Value start = exact(call.scalar("start", dtype));
  const Dim count = call.dim("number");
  const Value step = (exact(call.scalar("stop", dtype)) - start) /
                     exact(size_value(call.builder(), max(count - 1, 1)));
  return cast(start + exact(arange(call.builder(), count)) * step, dtype);
}

Outputs convert_sequence_mask(Call& call) {
  const Value lengths = cast(call.tensor(), DType::kI64);
  Dim longest = call.dim("maxlen");
  if (longest == -1)
    longest = size_from_data(reduce_max(lengths, axes_from(0, lengths.rank())), "longest");
  return cast(less(arange(call.builder(), longest), unsqueeze(lengths, {-1})),
              call.dtype({}, "out_dtype"));
}

constexpr auto kConverters = std::to_array<Converter>({
    {"arange", convert_arange, "start end step"},
    {"assign", convert_assign},
    {"assign_out", convert_assign, "x output"},
    {"assign_value", convert_assign_value, "output"},
    {"builtin.combine", convert_list},
    {"builtin.split", convert_list},
    {"empty", convert_empty, "shape"},
    {"eye", convert_eye, "num_rows num_columns"},
    {"full", convert_full, ""},
    {"full_batch_size_like", convert_full_like_batch},
    {"full_int_array", convert_full_int_array, ""},
    {"full_like", convert_full_like, "x value"},
    {"full_with_tensor", convert_full, "value shape"},
    {"linspace", convert_linspace, "start stop number"},
    {"memcpy", convert_assign},
    {"numel", convert_numel},
    {"sequence_mask", convert_sequence_mask, "x maxlen"},
    {"shape", convert_shape<DType::kI32>},
    {"shape64", convert_shape<DType::kI64>},
    {"share_data", convert_assign},
});

}  // namespace

Converters creation_converters() { return kConverters; }

}  // namespace cinter::paddle_import
