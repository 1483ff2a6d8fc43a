// Layers that carry a state along a sequence.

#include <algorithm>
#include <array>

#include <strings.h>

#include "import/onnx/quantized_ops.h"
#include "import/onnx/table.h"
#include "import/onnx/transformer_ops.h"
#include "ops/convert.h"
#include "ops/ops.h"
#include "ops/recurrent.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

struct KnownActivation {
  std::string_view name;
  Value (*apply)(Value x, double alpha, double beta);
  /// Those that it takes, with their defaults.
  std::optional<float> alpha = std::nullopt;
  std::optional<float> beta = std::nullopt;
};

constexpr auto kActivations = std::to_array<KnownActivation>({
    {"Relu", [](Value x, double, double) { return relu(x); }},
    {"Tanh", [](Value x, double, double) { return tanh(x); }},
    {"Sigmoid", [](Value x, double, double) { return sigmoid(x); }},
    {"Softsign", [](Value x, double, double) { return softsign(x); }},
    {"Softplus", [](Value x, double, double) { return softplus(x); }},
    {"Affine", [](Value x, double a, double b) { return x * a + b; }, 1, 0},
    {"ScaledTanh", [](Value x, double a, double b) { return tanh(x * b) * a; }, 1, 1},
    {"HardSigmoid", hard_sigmoid, 0.2F, 0.5},
    {"LeakyRelu", [](Value x, double a, double) { return leaky_relu(x, scalar_like(x, a)); },
     0.01F},
    {"ThresholdedRelu", [](Value x, double a, double) { return where(greater(x, a), x, 0); }, 1},
    {"Elu", [](Value x, double a, double) { return elu(x, a); }, 1},
});

using Names = std::vector<std::string>;

/// The activations of each direction, in order. `clip` bounds the input of all but an LSTM's last.
std::vector<Activation> activations(Call& call, const Names& usual, int directions) {
  Names names = call.find<Names>("activations").value_or(Names());
  for (bool is_default = names.empty(); is_default && names.size() < usual.size() * directions;)
    names.insert(names.end(), usual.begin(), usual.end());
  if (names.size() < usual.size() * directions) fail("attribute 'activations' has too few names");
  const auto parameters = [&](std::string_view name) {
    return [list = call.find<std::vector<float>>(name).value_or(std::vector<float>()),
            next = std::size_t{0}](std::optional<float> otherwise) mutable {
      return otherwise && next < list.size() ? list[next++] : otherwise.value_or(0);
    };
  };
  auto alpha = parameters("activation_alpha");
  auto beta = parameters("activation_beta");
  const std::optional<float> bound = call.find<float>("clip");

  std::vector<Activation> functions;
  for (const std::string& name : names) {
    const auto* known = std::ranges::find_if(kActivations, [&](const KnownActivation& row) {
      return strcasecmp(std::string(row.name).c_str(), name.c_str()) == 0;
    });
    if (known == kActivations.end()) fail("there is no activation '{}'", name);
    const auto limit = functions.size() % usual.size() < 2 ? bound : std::nullopt;
    functions.emplace_back([known, limit, a = alpha(known->alpha), b = beta(known->beta)](Value x) {
      return known->apply(limit ? clip(x, -*limit, *limit) : x, a, b);
    });
  }
  return functions;
}

struct Kind {
  Names activations;
  int states = 1;
  /// `own` gives this direction's part of an optional input.
  std::function<Values(const Recurrence&, std::span<const Activation>,
                       const std::function<Value(int)>& own)>
      run;
};

Outputs recurrent(Call& call, const Kind& kind) {
  const auto reversed = call.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  const int directions = static_cast<int>(reversed.size());
  const std::vector<Activation> functions = activations(call, kind.activations, directions);
  for (const int i : {0, 1, 2}) expect_rank(call.input(i), 3, "each of the first three inputs");
  const int batch_axis = call.flag("layout") ? 0 : 1;
  const Value x = widen(move_axis(call.input(0), batch_axis, 1));
  const Shape state_shape = {x.shape()[1], call.input(2).shape()[2]};
  if (const auto hidden = call.find<int64_t>("hidden_size"))
    call.builder().require({*hidden, Guard::Relation::kEqual, state_shape[1],
                            "the weights don't fit the hidden size", ""});

  std::vector<Values> parts(kind.states + 1);
  for (int d = 0; d < directions; ++d) {
    const auto own = [&](int input, int axis = 0) {
      const Value all = call.optional_input(input);
      return all ? widen(squeeze(split(all, axis, Shape(directions, 1)) [d], { axis })) : all;
    };
    Recurrence layer{x, own(1), own(2), {}, {}, call.optional_input(4), {}, reversed[d]};
    if (const Value biases = own(3)) {
      const Values halves = split(biases, 0, Shape(2, layer.weights.shape()[0]));
      layer.bias = halves[0];
      layer.recurrent_bias = halves[1];
    }
    for (int i = 0; i < kind.states; ++i) {
      const Value given = own(5 + i, 1 - batch_axis);
      layer.state.push_back(broadcast_to(given ? given : scalar_like(x, 0), state_shape));
    }
    const Values results =
        kind.run(layer, std::span(functions).subspan(d * kind.activations.size()), own);
    parts[0].push_back(unsqueeze(results.back(), {1}));
    for (int i = 0; i < kind.states; ++i) parts[i + 1].push_back(unsqueeze(results[i], {0}));
  }
  Values outputs;
  for (const Values& part : parts) {
    const Value y = concat(part, -3);
    outputs.push_back(
        implicit_cast(batch_axis == 0 ? move_axis(y, -2, 0) : y, call.input(0).dtype()));
  }
  return outputs;
}

Outputs convert_rnn(Call& call) {
  return recurrent(call, {{"Tanh"}, 1, [](const Recurrence& layer, auto f, const auto& /*own*/) {
                            return rnn(layer, f[0]);
                          }});
}

Outputs convert_gru(Call& call) {
  const bool reset_last = call.integer("linear_before_reset", 0) != 0;
  return recurrent(
      call, {{"Sigmoid", "Tanh"}, 1, [&](const Recurrence& layer, auto f, const auto& /*own*/) {
               return gru(layer, f[0], f[1], reset_last);
             }});
}

Outputs convert_lstm(Call& call) {
  const bool coupled = call.flag("input_forget");
  return recurrent(
      call, {{"Sigmoid", "Tanh", "Tanh"}, 2, [&](const Recurrence& layer, auto f, const auto& own) {
               return lstm(layer, {f[0], f[1], f[2], own(7), coupled});
             }});
}

/// An LSTM whose weights are quantised and transposed. Its activations are quantised dynamically:
/// the whole input at once, and the hidden state at each step.
Outputs convert_dynamic_quantize_lstm(Call& call) {
  const bool coupled = call.flag("input_forget");
  for (const int i : {1, 2}) call.replace_input(i, move_axis(call.input(i), -1, -2));
  for (const int i : {8, 9, 10, 11}) expect_rank_at_least(call.input(i), 1, "each scale and zero");
  const auto run = [&](Recurrence layer, auto f, const auto& own) {
    const auto real = [&](Value weights, int i) {
      return dequantize_linear(weights, unsqueeze(own(i), {-1}), unsqueeze(own(i + 1), {-1}));
    };
    layer.weights = real(layer.weights, 8);
    layer.recurrent = real(layer.recurrent, 10);
    layer.before_matmul = [](Value x) {
      const auto [values, scale, zero] = quantize_dynamically(x);
      return dequantize_linear(values, scale, zero);
    };
    return lstm(layer, {f[0], f[1], f[2], own(7), coupled});
  };
  return recurrent(call, {{"Sigmoid", "Tanh", "Tanh"}, 2, run});
}

Outputs convert_linear_attention(Call& call) {
  call.has_no_effect("chunk_size");
  const auto [decays, corrects] =
      call.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"linear", {false, false}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}}});
  const int64_t query_heads = count_attribute(call, "q_num_heads", 1);
  const int64_t key_heads = count_attribute(call, "kv_num_heads", 1);
  const int64_t value_heads = count_attribute(call, "v_num_heads", 0, 0);
  const int64_t heads = value_heads == 0 ? key_heads : value_heads;
  if (query_heads % key_heads != 0 || heads % key_heads != 0 ||
      (value_heads != 0 && query_heads != key_heads))
    fail("{} query, {} key and {} value heads don't go together", query_heads, key_heads, heads);

  expect_rank(call.input(0), 3, "the queries");
  const Dim batch = call.input(0).shape()[0];
  const Dim steps = call.input(0).shape()[1];
  // An input of `given` heads, with each repeated so that there is one for each of the state's.
  const auto by_head = [&](int i, int64_t given) {
    expect_rank(call.input(i), 3, "each sequence");
    const Dim width = floor_div(call.input(i).shape()[2], given);
    const Value x = reshape(cast(call.input(i), DType::kF32), {batch, steps, given, 1, width});
    return reshape(broadcast_to(x, {batch, steps, given, heads / given, width}),
                   {batch, steps, heads, width});
  };
  LinearAttention layer{.queries = {},
                        .keys = by_head(1, key_heads),
                        .values = by_head(2, heads),
                        .state = {},
                        .decay = {},
                        .rate = {},
                        .keeps_states = call.has_outputs_from(2)};
  const Dim width = layer.keys.shape()[3];
  const Dim value_width = layer.values.shape()[3];
  const int64_t group = query_heads / key_heads;
  layer.queries = reshape(by_head(0, key_heads), {batch, steps, heads, group, width});
  const Value past = call.optional_input(3);
  layer.state = broadcast_to(past ? cast(past, DType::kF32) : scalar_like(layer.keys, 0),
                             {batch, heads, width, value_width});
  if (decays) layer.decay = broadcast_to(by_head(4, heads), layer.keys.shape());
  if (corrects)
    layer.rate =
        unsqueeze(broadcast_to(cast(call.input(5), DType::kF32), {batch, steps, heads}), {3});

  const Values results = linear_attention(layer);
  const float scale = call.real("scale", 0);
  const Value y = scale != 0 ? results[1] * scale
                             : results[1] * rsqrt(size_value(call.builder(), width, DType::kF32));
  const DType state_type = (past ? past : call.input(0)).dtype();
  Values outputs = {
      implicit_cast(reshape(y, {batch, steps, value_width * heads * group}), call.input(0).dtype()),
      implicit_cast(results[0], state_type)};
  if (layer.keeps_states) outputs.push_back(implicit_cast(results[2], state_type));
  return outputs;
}

constexpr auto kConverters = std::to_array<Converter>({
    {"GRU", convert_gru},
    {"LSTM", convert_lstm},
    {"LinearAttention", convert_linear_attention, 27},
    {"RNN", convert_rnn},
    {"com.microsoft.DynamicQuantizeLSTM", convert_dynamic_quantize_lstm},
});

}  // namespace

Converters recurrent_converters() { return kConverters; }

}  // namespace cinter::onnx_import
