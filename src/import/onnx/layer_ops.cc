// Matrices, softmax and the norms.

#include <array>
#include <cmath>

#include "import/onnx/table.h"
#include "ops/einsum.h"
#include "ops/matrices.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

Outputs convert_mat_mul(Call& call) { return matmul(call.input(0), call.input(1)); }

Value scaled(Value x, float factor) {
  if (!is_float(x.dtype()) && factor != std::floor(factor)) {
    fail("integers can't be scaled by {}", factor);
  }
  return factor == 1 ? x : x * factor;
}

Outputs convert_gemm(Call& call) {
  const auto factor = [&](int i, std::string_view transposed) {
    const Value x = call.input(i);
    // Since opset 29, the left factor may have any number of axes of rows.
    if (i == 1 || call.opset() < 29) expect_rank(x, 2, "a factor");
    return call.integer(transposed, 0) != 0 && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value y = scaled(matmul(factor(0, "transA"), factor(1, "transB")), call.real("alpha", 1));
  const Value bias = call.optional_input(2);
  const float beta = call.real("beta", 1);
  return bias && beta != 0 ? y + broadcast_to(scaled(bias, beta), y.shape()) : y;
}

Outputs convert_grouped_mat_mul(Call& call) {
  const Value weights = call.input(1);
  return grouped_matmul(call.input(0),
                        call.integer("transB", 0) != 0 ? move_axis(weights, -1, -2) : weights,
                        call.input(2), call.optional_input(3));
}

Outputs convert_einsum(Call& call) {
  return einsum(call.get<std::string>("equation"), call.inputs());
}

Outputs convert_det(Call& call) { return determinant(call.input(0)); }

/// The axis in the attribute, and all after it.
Axes trailing_axes(Call& call, int64_t otherwise) {
  const int rank = call.input(0).rank();
  return axes_from(normalize_axis(call.integer("axis", otherwise), rank), rank);
}

template <Value (*kNormalize)(Value, const Axes&)>
Outputs softmax_like(Call& call) {
  return kNormalize(call.input(0),
                    call.opset() < 13 ? trailing_axes(call, 1) : Axes{call.integer("axis", -1)});
}

Outputs convert_hardmax(Call& call) {
  const Value x = call.input(0);
  const Value rows = call.opset() < 13 ? flatten(x, call.integer("axis", 1)) : x;
  const int axis = normalize_axis(call.opset() < 13 ? 1 : call.integer("axis", -1), rows.rank());
  return reshape(cast(one_hot(argmax(rows, axis), rows.shape()[axis], axis), x.dtype()), x.shape());
}

float epsilon(Call& call) { return call.real("epsilon", 1e-5F); }

DType stash_type(Call& call) {
  const DType dtype = dtype_of(call.integer("stash_type", 1));
  if (!is_float(dtype)) fail("the stash type is {}, and must be a float", name_of(dtype));
  return dtype;
}

/// The input, made at least as precise as the node wants its statistics to be.
Value stashed_input(Call& call) {
  return stash_type(call) == DType::kF64 ? cast(call.input(0), DType::kF64) : call.input(0);
}

Outputs convert_layer_normalization(Call& call) {
  const Standardized unit =
      standardize(stashed_input(call), trailing_axes(call, -1), epsilon(call));
  const Value y = scale_and_shift(unit.value, call.input(1), call.optional_input(2));
  return std::vector{implicit_cast(y, call.input(0).dtype()), cast(unit.mean, stash_type(call)),
                     cast(unit.inverse_deviation, stash_type(call))};
}

Outputs convert_rms_normalization(Call& call) {
  const Value gain = call.input(1);
  return implicit_cast(rms_norm(stashed_input(call), trailing_axes(call, -1), gain, epsilon(call)),
                       gain.dtype());
}

Outputs convert_group_normalization(Call& call) {
  const Value y = group_norm(stashed_input(call), call.get<int64_t>("num_groups"), call.input(1),
                             call.input(2), epsilon(call));
  return implicit_cast(y, call.input(0).dtype());
}

/// Before opset 21, the channels of a group shared one gain and one bias.
Outputs convert_old_group_normalization(Call& call) {
  const Value x = call.input(0);
  expect_rank_at_least(x, 2, "the input");
  const auto groups = call.get<int64_t>("num_groups");
  if (groups < 1) fail("there must be at least one group, not {}", groups);
  const auto for_each_channel = [&](int i) {
    return broadcast_to(reshape(call.input(i), {groups, 1}),
                        {groups, floor_div(x.shape()[1], groups)});
  };
  return group_norm(x, groups, for_each_channel(1), for_each_channel(2), epsilon(call));
}

Outputs convert_instance_normalization(Call& call) {
  return instance_norm(call.input(0), call.input(1), call.input(2), epsilon(call));
}

Outputs convert_batch_normalization(Call& call) {
  const Value input = call.input(0);
  // Without 'spatial', each element of a sample is a channel. A vector has just one.
  const bool spatial = call.opset() >= 9 || call.flag("spatial", true);
  const Value x = spatial && input.rank() != 1 ? input : flatten(input, 1);
  const auto normalized = [&](Value centre, Value spread) {
    return reshape(batch_norm(x, call.input(1), call.input(2), centre, spread, epsilon(call)),
                   input.shape());
  };
  const double momentum = call.real("momentum", 0.9F);
  const bool trains = call.opset() < 14 ? call.has_outputs_from(1) : call.flag("training_mode");
  if (!trains) return normalized(call.input(3), call.input(4));

  Axes samples = axes_from(2, x.rank());
  samples.push_back(0);
  const Value centre = reshape(mean(widen(x), samples), call.input(3).shape());
  const Value spread = reshape(variance(widen(x), samples, {}), call.input(4).shape());
  const auto running = [&](Value old, Value now) {
    return implicit_cast(cast(old, now.dtype()) * momentum + now * (1 - momentum), old.dtype());
  };
  return std::vector{normalized(centre, spread), running(call.input(3), centre),
                     running(call.input(4), spread), implicit_cast(centre, x.dtype()),
                     implicit_cast(spread, x.dtype())};
}

Outputs convert_mean_variance_normalization(Call& call) {
  const Value x = widen(call.input(0));
  Axes axes = call.find<Ints>("axes").value_or(Axes{0, 2, 3});
  if (axes.empty()) axes = axes_from(0, x.rank());
  const Value deviation = sqrt(variance(x, axes, kKeepDims)) + call.real("epsilon", 1e-9F);
  return implicit_cast((x - mean(x, axes, kKeepDims)) / deviation, call.input(0).dtype());
}

Outputs convert_lp_normalization(Call& call) {
  const int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) fail("attribute 'p' is {}, and must be 1 or 2", p);
  const Value x = widen(call.input(0));
  const Value norm = (p == 1 ? l1_norm : l2_norm)(x, {call.integer("axis", -1)}, kKeepDims);
  return implicit_cast(where(equal(norm, 0), 0, x / norm), call.input(0).dtype());
}

constexpr auto kConverters = std::to_array<Converter>({
    {"BatchNormalization", convert_batch_normalization},
    {"Det", convert_det, 11},
    {"Einsum", convert_einsum, 12},
    {"Gemm", convert_gemm},
    {"GroupNormalization", convert_old_group_normalization, 18, 20},
    {"GroupNormalization", convert_group_normalization, 21},
    {"GroupedMatMul", convert_grouped_mat_mul, 29},
    {"Hardmax", convert_hardmax},
    {"InstanceNormalization", convert_instance_normalization},
    {"LayerNormalization", convert_layer_normalization, 17},
    {"LogSoftmax", softmax_like<log_softmax>},
    {"LpNormalization", convert_lp_normalization},
    {"MatMul", convert_mat_mul},
    {"MeanVarianceNormalization", convert_mean_variance_normalization, 9},
    {"RMSNormalization", convert_rms_normalization, 23},
    {"Softmax", softmax_like<softmax>},
});

}  // namespace

std::span<const Converter> layer_converters() { return kConverters; }

}  // namespace cinter::onnx_import
