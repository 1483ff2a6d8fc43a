// The norms, activations and fused matmuls that ONNX Runtime's optimiser writes.

#include <array>
#include <functional>

#include "import/onnx/table.h"
#include "ops/attention.h"
#include "ops/convert.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

/// `x` plus input `i`, if there is one, which is a vector along its last axis. It is not rounded.
Value plus_bias(Value x, Call& call, int i) {
  const Value bias = call.optional_input(i);
  if (!bias) return widen(x);
  expect_rank_at_least(x, 1, "the input");
  return widen(x) + widen(with_shape(bias, {x.shape().back()}, "the bias"));
}

// ---- Norms ----

Value inverse_root_mean_square(Value x, const Axes& axes, double epsilon) {
  return rsqrt(mean(x * x, axes, kKeepDims) + epsilon);
}

/// Unlike the op that opset 17 made of it, this one gives the dtype of its gain.
Outputs convert_layer_normalization(Call& call) {
  std::vector<Value> results = convert_as("LayerNormalization", call);
  results.front() = implicit_cast(results.front(), call.input(1).dtype());
  return results;
}

Outputs convert_simplified_layer_normalization(Call& call) {
  const Value y = convert_as("RMSNormalization", call).front();
  const Value x = widen(call.input(0));
  const Value inverse = inverse_root_mean_square(x, axes_from(call.integer("axis", -1), x.rank()),
                                                 call.real("epsilon", 1e-5F));
  return std::vector{y, cast(inverse, dtype_of(call.integer("stash_type", 1)))};
}

float tiny_epsilon(Call& call) { return call.real("epsilon", 1e-12F); }

Value skip_sum(Call& call, int bias) {
  const Value x = widen(call.input(0));
  return plus_bias(x + broadcast_to(widen(call.input(1)), x.shape()), call, bias);
}

Outputs convert_skip_layer_normalization(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Value x = skip_sum(call, 4);
  const Standardized unit = standardize(x, {-1}, tiny_epsilon(call));
  return std::vector{
      implicit_cast(scale_and_shift(unit.value, call.input(2), call.optional_input(3)), dtype),
      cast(unit.mean, DType::kF32), cast(unit.inverse_deviation, DType::kF32), cast(x, dtype)};
}

Outputs convert_skip_simplified_layer_normalization(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Value x = skip_sum(call, 3);
  const Value inverse = inverse_root_mean_square(x, {-1}, tiny_epsilon(call));
  // The mean that it takes away is zero.
  return std::vector{implicit_cast(scale_and_shift(x * inverse, call.input(2), {}), dtype),
                     call.builder().full(inverse.shape(), 0), cast(inverse, DType::kF32),
                     implicit_cast(x, dtype)};
}

/// `real` dequantises elements of input `i`, if they are quantised.
std::vector<Value> embed_and_normalize(Call& call, Value places,
                                       const std::function<Value(Value, int i)>& real) {
  call.has_no_effect("mask_index_type");  // It only tells shape inference what the outputs are.
  const Value tokens = call.input(0);
  expect_rank(tokens, 2, "the tokens");
  const auto embed = [&](int i, Value ids) {
    const Value table = call.input(i);
    expect_rank(table, 2, "an embedding");
    return real(take(table, broadcast_to(in_range(ids, table.shape()[0]), tokens.shape()), 0), i);
  };
  const Value words = embed(2, tokens);
  Value x =
      widen(words) + widen(embed(3, places ? places : arange(call.builder(), tokens.shape()[1])));
  if (call.optional_input(1) || call.optional_input(4)) x = x + widen(embed(4, call.input(1)));

  const Value mask = call.optional_input(7);
  const Value lengths =
      mask ? sum(cast(equal(with_shape(mask, tokens.shape(), "the mask"), 1), DType::kI32), {1})
           : call.builder().full({tokens.shape()[0]}, 0, DType::kI32);
  const Value y =
      layer_norm(x, {-1}, real(call.input(5), 5), real(call.input(6), 6), tiny_epsilon(call));
  return {implicit_cast(y, words.dtype()), lengths, implicit_cast(x, words.dtype())};
}

Outputs convert_embed_layer_normalization(Call& call) {
  return embed_and_normalize(call, call.optional_input(8), [](Value x, int /*i*/) { return x; });
}

/// Inputs 2 to 6 have their scales in inputs 8 to 12, and their zero points in 13 to 17.
Outputs convert_quantized_embed_layer_normalization(Call& call) {
  return embed_and_normalize(call, {}, [&](Value x, int i) {
    return dequantize_linear(x, reshape(call.input(i + 6), {}), reshape(call.input(i + 11), {}));
  });
}

// ---- Activations ----

Outputs convert_gelu(Call& call) { return gelu(call.input(0)); }

template <Value (*kGelu)(Value)>
Outputs biased_gelu(Call& call) {
  return implicit_cast(kGelu(plus_bias(call.input(0), call, 1)), call.input(0).dtype());
}

Outputs convert_bias_add(Call& call) {
  return implicit_cast(plus_bias(call.input(0), call, 1) + widen(call.input(2)),
                       call.input(0).dtype());
}

Outputs convert_quick_gelu(Call& call) { return silu(call.input(0), call.real("alpha", 1.702F)); }

Outputs convert_bias_split_gelu(Call& call) {
  expect_rank(call.input(0), 3, "the input");
  const Value x = plus_bias(call.input(0), call, 1);
  const std::vector<Value> halves = split(x, 2, Shape(2, floor_div(x.shape()[2], 2)));
  return implicit_cast(halves[0] * gelu(halves[1]), call.input(0).dtype());
}

/// `x` after the op that the attribute names, which takes the `parameters` in order.
Value activate(Call& call, Value x, const std::vector<float>& parameters) {
  const std::string name = call.find<std::string>("activation").value_or("");
  const auto is = [&](std::string_view op, std::size_t count) {
    if (name == op && parameters.size() != count) {
      fail("activation '{}' takes {} parameters, and has {}", name, count, parameters.size());
    }
    return name == op;
  };
  if (is("", 0)) return x;
  if (is("Relu", 0)) return relu(x);
  if (is("Tanh", 0)) return tanh(x);
  if (is("Sigmoid", 0)) return sigmoid(x);
  if (is("Softplus", 0)) return softplus(x);
  if (is("Softsign", 0)) return softsign(x);
  if (is("HardSwish", 0)) return hard_swish(x);
  if (is("Elu", 1)) return elu(x, parameters[0]);
  if (is("LeakyRelu", 1)) return leaky_relu(x, scalar_like(x, parameters[0]));
  if (is("ThresholdedRelu", 1)) return where(greater(x, parameters[0]), x, 0);
  if (is("Selu", 2)) return parameters[1] * elu(x, parameters[0]);
  if (is("HardSigmoid", 2)) return hard_sigmoid(x, parameters[0], parameters[1]);
  if (is("Clip", 2)) return clip(x, parameters[0], parameters[1]);
  fail("activation '{}' is not supported", name);
}

// ---- Matmuls and convolutions ----

Outputs convert_fused_conv(Call& call) {
  Value y = convert_as("Conv", call).front();
  if (const Value z = call.optional_input(3)) y = y + with_shape(z, y.shape(), "the addend");
  const auto parameters = call.find<std::vector<float>>("activation_params");
  return activate(call, y, parameters.value_or(std::vector<float>()));
}

Outputs convert_fused_gemm(Call& call) {
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (const std::optional<float> value = call.find<float>(name)) parameters.push_back(*value);
  }
  return activate(call, convert_as("Gemm", call).front(), parameters);
}

Outputs convert_gemm_fast_gelu(Call& call) {
  return gelu_tanh(linear(call.input(0), call.input(1), call.optional_input(2)));
}

Outputs convert_fused_mat_mul(Call& call) {
  const auto factor = [&](int i, std::string_view batch_first, std::string_view transposed) {
    Value x = call.input(i);
    if (call.flag(batch_first)) {
      expect_rank_at_least(x, 3, "a factor whose batch is transposed");
      x = move_axis(x, 0, -2);
    }
    return call.flag(transposed) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value y = matmul(factor(0, "transBatchA", "transA"), factor(1, "transBatchB", "transB"));
  if (!is_float(y.dtype())) fail("the factors must be floats, but are {}", name_of(y.dtype()));
  return implicit_cast(widen(y) * call.real("alpha", 1), y.dtype());
}

constexpr auto kConverters = std::to_array<Converter>({
    // ONNX Runtime puts these two into the default domain.
    {"LayerNormalization", convert_layer_normalization, kOldestOpset, 16},
    {"SimplifiedLayerNormalization", convert_simplified_layer_normalization},

    {"com.microsoft.BiasAdd", convert_bias_add},
    {"com.microsoft.BiasGelu", biased_gelu<gelu>},
    {"com.microsoft.BiasSplitGelu", convert_bias_split_gelu},
    {"com.microsoft.EmbedLayerNormalization", convert_embed_layer_normalization},
    {"com.microsoft.FastGelu", biased_gelu<gelu_tanh>},
    {"com.microsoft.FusedConv", convert_fused_conv},
    {"com.microsoft.FusedGemm", convert_fused_gemm},
    {"com.microsoft.FusedMatMul", convert_fused_mat_mul},
    {"com.microsoft.Gelu", convert_gelu},
    {"com.microsoft.GemmFastGelu", convert_gemm_fast_gelu},
    {"com.microsoft.QEmbedLayerNormalization", convert_quantized_embed_layer_normalization},
    {"com.microsoft.QuickGelu", convert_quick_gelu},
    {"com.microsoft.SimplifiedLayerNormalization", convert_simplified_layer_normalization},
    {"com.microsoft.SkipLayerNormalization", convert_skip_layer_normalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", convert_skip_simplified_layer_normalization},
    {"com.microsoft.TransposeMatMul", convert_fused_mat_mul},
});

}  // namespace

Converters microsoft_layer_converters() { return kConverters; }

}  // namespace cinter::onnx_import
