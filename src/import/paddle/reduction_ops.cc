// Reductions and scans.

#include <algorithm>
#include <array>
#include <cmath>

#include "import/paddle/table.h"
#include "ops/pooling.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

Reduced kept_if(bool keeps) { return keeps ? kKeepDims : Reduced::kDropped; }

/// No axes mean all of them.
template <Value (*kReduce)(Value, const Axes&, Reduced)>
Value reduced(Call& call, Value x) {
  Axes axes = call.ints("axis", {});
  if (call.flag("reduce_all") || axes.empty() || x.rank() == 0) axes = axes_from(0, x.rank());
  return kReduce(cast(x, call.dtype(x.dtype())), axes, kept_if(call.flag("keepdim")));
}

template <Value (*kReduce)(Value, const Axes&, Reduced)>
Outputs reduction(Call& call) {
  return reduced<kReduce>(call, call.tensor());
}

Outputs convert_sum(Call& call) {
  const Value x = call.tensor();
  const bool widens = x.dtype() == DType::kBool || x.dtype() == DType::kI32;
  return reduced<sum>(call, widens ? cast(x, DType::kI64) : x);
}

template <Value (*kFind)(Value, int64_t, Reduced, Tie)>
Outputs position(Call& call) {
  const Value x = call.tensor();
  const int64_t axis = call.integer("axis");
  const bool keeps = call.flag("keepdims");
  const DType dtype = call.dtype(DType::kI64);
  if (!call.flag("flatten") && x.rank() > 0) return cast(kFind(x, axis, kept_if(keeps), {}), dtype);
  const Value place = kFind(reshape(x, {x.type().size()}), 0, {}, {});
  return cast(reshape(place, Shape(keeps ? x.rank() : 0, 1)), dtype);
}

Outputs convert_cumsum(Call& call) {
  const Value x = call.tensor();
  return cumsum(call.flag("flatten") ? reshape(x, {x.type().size()}) : x, call.integer("axis", -1),
                {call.flag("exclusive"), call.flag("reverse")});
}

Outputs convert_cumprod(Call& call) {
  return cumulative(ScalarOp::kMul, call.tensor(), call.integer("dim"),
                    {call.flag("exclusive"), call.flag("reverse")});
}

Outputs convert_p_norm(Call& call) {
  call.ignore("epsilon");
  const Value x = call.tensor();
  Axes axes{call.integer("axis", -1)};
  if (call.flag("asvector")) axes = axes_from(0, x.rank());
  const Reduced kept = kept_if(call.flag("keepdim"));
  const double order = call.real("porder", 2);
  if (std::isinf(order)) return (order > 0 ? reduce_max : reduce_min)(abs(x), axes, kept);
  return lp_norm(x, axes, call.integer("porder", 2), kept);
}

template <Value (*kSoftmax)(Value, const Axes&)>
Outputs along_axis(Call& call) {
  return kSoftmax(call.tensor(), {call.integer("axis", -1)});
}

constexpr auto kConverters = std::to_array<Converter>({
    {"all", reduction<all>},
    {"amax", reduction<reduce_max>},
    {"amin", reduction<reduce_min>},
    {"any", reduction<any>},
    {"argmax", position<argmax>, "x axis"},
    {"argmin", position<argmin>, "x axis"},
    {"cumprod", convert_cumprod},
    {"cumsum", convert_cumsum, "x axis"},
    {"log_softmax", along_axis<log_softmax>},
    {"logsumexp", reduction<log_sum_exp>},
    {"max", reduction<reduce_max>, "x axis"},
    {"mean", reduction<mean>, "x axis"},
    {"min", reduction<reduce_min>, "x axis"},
    {"p_norm", convert_p_norm},
    {"prod", reduction<prod>, "x axis"},
    {"softmax", along_axis<softmax>},
    {"sum", convert_sum, "x axis"},
});

}  // namespace

Converters reduction_converters() { return kConverters; }

}  // namespace cinter::paddle_import
