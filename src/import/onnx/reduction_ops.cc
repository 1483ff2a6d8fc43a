// Reductions, scans and sorts.

#include <array>

#include "import/onnx/table.h"
#include "ops/reduce.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

using Reduction = Value (*)(Value, const Axes&, Reduced);

Reduced reduced_axes(Call& call) {
  return call.flag("keepdims", true) ? kKeepDims : Reduced::kDropped;
}

/// The axes became an input at opset `kAxesMoved`.
template <Reduction kReduce, int kAxesMoved = 18>
Outputs reduction(Call& call) {
  const Value x = call.input(0);
  Axes axes = call.moved_ints(1, kAxesMoved, "axes").value_or(Axes());
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = axes_from(0, x.rank());
  return kReduce(x, axes, reduced_axes(call));
}

Value log_sum(Value x, const Axes& axes, Reduced reduced) {
  return implicit_cast(log(sum(widen(x), axes, reduced)), x.dtype());
}

template <Reduction kReduce>
Outputs global_pool(Call& call) {
  const Value x = call.input(0);
  expect_rank_at_least(x, 2, "the input");
  return kReduce(x, axes_from(2, x.rank()), kKeepDims);
}

template <Value (*kFind)(Value, int64_t, Reduced, Tie)>
Outputs arg_extreme(Call& call) {
  return kFind(call.input(0), call.integer("axis", 0), reduced_axes(call),
               call.flag("select_last_index") ? Tie::kLast : Tie::kFirst);
}

template <ScalarOp kCombiner>
Outputs scan(Call& call) {
  return cumulative(kCombiner, call.input(0), static_size(call.dim(1), "the axis"),
                    {.exclusive = call.flag("exclusive"), .reverse = call.flag("reverse")});
}

Outputs convert_log_cum_sum_exp(Call& call) {
  return log_cumsum_exp(call.input(0), call.integer("axis", 0));
}

Outputs convert_top_k(Call& call) {
  call.has_no_effect("sorted");  // Where any order will do, so will the sorted one.
  const Dim k = call.opset() < 10 ? call.get<int64_t>("k") : call.dim(1);
  const auto [values, indices] =
      top_k(call.input(0), k, call.integer("axis", -1), call.flag("largest", true));
  return std::vector{values, indices};
}

constexpr auto kConverters = std::to_array<Converter>({
    {"ArgMax", arg_extreme<argmax>},
    {"ArgMin", arg_extreme<argmin>},
    {"CumProd", scan<ScalarOp::kMul>, 26},
    {"CumSum", scan<ScalarOp::kAdd>, 11},
    {"GlobalAveragePool", global_pool<mean>},
    {"GlobalMaxPool", global_pool<reduce_max>},
    {"LogCumSumExp", convert_log_cum_sum_exp, 29},
    {"ReduceL1", reduction<l1_norm>},
    {"ReduceL2", reduction<l2_norm>},
    {"ReduceLogSum", reduction<log_sum>},
    {"ReduceLogSumExp", reduction<log_sum_exp>},
    {"ReduceMax", reduction<reduce_max>},
    {"ReduceMean", reduction<mean>},
    {"ReduceMin", reduction<reduce_min>},
    {"ReduceProd", reduction<prod>},
    {"ReduceSum", reduction<sum, 13>},
    {"ReduceSumSquare", reduction<sum_of_squares>},
    {"TopK", convert_top_k},
});

}  // namespace

std::span<const Converter> reduction_converters() { return kConverters; }

}  // namespace cinter::onnx_import
