#include "conformer/network.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>

namespace conformer {
namespace {

using namespace cinter;
using namespace cinter::ops;

/// A part of the network, and the weights under its name. Errors, checks and profiles blame a
/// layer by that name.
class Layer {
 public:
  Layer(Builder& builder, Weights weights) : builder_(&builder), weights_(std::move(weights)) {}

  Layer operator[](const std::string& name) const {
    return {*builder_, weights_.with_prefix(name + '.')};
  }

  /// The parts 0, 1 and so on, one for each name below this one.
  [[nodiscard]] std::vector<Layer> parts() const {
    std::set<std::string> numbers = {"0"};
    for (const auto& [name, tensor] : weights_) numbers.insert(name.substr(0, name.find('.')));
    std::vector<Layer> found;
    while (found.size() < numbers.size()) found.push_back((*this)[std::to_string(found.size())]);
    return found;
  }

  /// As f32. A rank of -1 is any.
  Value parameter(const std::string& name, int rank = -1) const {
    const std::string& prefix = weights_.prefix();
    builder_->set_source(prefix.substr(0, prefix.size() - 1));
    const Tensor& tensor = weights_.at(name);
    constexpr std::array kFloats = {DType::kF16, DType::kBF16, DType::kF32, DType::kF64};
    if (std::ranges::count(kFloats, tensor.dtype()) == 0 || (rank >= 0 && tensor.rank() != rank)) {
      throw Error(fmt::format("the tensor '{}{}' can't be {}[{}]", prefix, name,
                              name_of(tensor.dtype()), fmt::join(tensor.shape(), ", ")));
    }
    return cast(builder_->constant(tensor), DType::kF32);
  }

  /// The weights are [out, in], or those of a convolution with a window of one step.
  Value project(Value x) const {
    return matmul(x, transpose(flatten(parameter("weight"), 1), {1, 0}));
  }

  Value linear(Value x) const { return project(x) + parameter("bias", 1); }

  Value norm(Value x) const {
    return layer_norm(x, {-1}, parameter("weight", 1), parameter("bias", 1), 1e-5);
  }

 private:
  Builder* builder_;
  Weights weights_;
};

double root_of(const Dim& size) { return std::sqrt(static_cast<double>(size.value())); }

/// The first rows of the table of positions, as [1, steps, width].
Value positions(const Layer& encoder, const Dim& steps, const Dim& width) {
  return slice(reshape_inferring(encoder.parameter("pe"), {1, -1, width}), 1, 0, steps);
}

// ---- Attention ----

/// [batch, steps, width] as [batch, heads, steps, head size].
Value split_heads(Value x, const Dim& heads) {
  const Shape& shape = x.shape();
  return transpose(reshape(x, {shape[0], shape[1], heads, floor_div(shape[2], heads)}),
                   {0, 2, 1, 3});
}

Value scores_of(Value queries, Value keys) { return matmul(queries, move_axis(keys, -1, -2)); }

/// The rest of an attention layer. `hidden` marks the keys that a query may not see, if any.
Value attend(const Layer& layer, Value scores, Value hidden, Value values) {
  scores = scores / root_of(values.shape().back());
  // Not -inf, which would make NaNs of an utterance that has no steps.
  if (hidden) scores = where(hidden, -1e30, scores);
  const Value y = transpose(matmul(softmax(scores, {-1}), values), {0, 2, 1, 3});
  const Shape& shape = y.shape();
  return layer["linear_out"].linear(reshape(y, {shape[0], shape[1], shape[2] * shape[3]}));
}

Value attention(const Layer& layer, Value x, Value memory, Value hidden, const Dim& heads) {
  const Value q = split_heads(layer["linear_q"].linear(x), heads);
  const Value k = split_heads(layer["linear_k"].linear(memory), heads);
  const Value v = split_heads(layer["linear_v"].linear(memory), heads);
  return attend(layer, scores_of(q, k), hidden, v);
}

/// Relative positional attention: each query has a second score, against the keys' positional
/// encodings.
Value positional_attention(const Layer& layer, Value x, Value places, Value hidden) {
  const Value for_keys = unsqueeze(layer.parameter("pos_bias_u", 2), {1});
  const Value for_places = unsqueeze(layer.parameter("pos_bias_v", 2), {1});
  const Dim heads = for_keys.shape()[0];
  const Value q = split_heads(layer["linear_q"].linear(x), heads);
  const Value k = split_heads(layer["linear_k"].linear(x), heads);
  const Value v = split_heads(layer["linear_v"].linear(x), heads);
  const Value p = split_heads(layer["linear_pos"].project(places), heads);
  return attend(layer, scores_of(q + for_keys, k) + scores_of(q + for_places, p), hidden, v);
}

// ---- The encoder ----

/// [batch, frames, bins] to [batch, steps, width].
Value embed(const Layer& encoder, Value features) {
  const Layer cmvn = encoder["global_cmvn"];
  Value x = unsqueeze((features - cmvn.parameter("mean", 1)) * cmvn.parameter("istd", 1), {1});
  const op::Window window{.size = 3, .stride = 2};
  for (const Layer& layer : {encoder["embed.conv.0"], encoder["embed.conv.2"]})
    x = relu(conv(x, layer.parameter("weight", 4), layer.parameter("bias", 1), {window, window}));
  const Shape shape = x.shape();
  x = reshape(transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
  x = encoder["embed.out.0"].linear(x);
  return x * root_of(x.shape().back());
}

Value feed_forward(const Layer& layer, Value x) {
  return layer["w_2"].linear(silu(layer["w_1"].linear(x)));
}

/// It looks only backwards, so the padding after an utterance never reaches it.
Value causal_convolution(const Layer& layer, Value x) {
  const Dim width = x.shape().back();
  const Layer depthwise = layer["depthwise_conv"];
  const Value taps = depthwise.parameter("weight", 3);
  const Dim kernel = taps.shape().back();
  x = pad(x, {{}, {kernel - 1, 0}, {}}, scalar_like(x, 0));
  const std::vector<Value> halves = split(layer["pointwise_conv1"].linear(x), -1, {width, width});
  x = move_axis(halves[0] * sigmoid(halves[1]), -1, 1);
  x = conv(x, taps, depthwise.parameter("bias", 1), {{.size = kernel.value()}}, width.value());
  return layer["pointwise_conv2"].linear(silu(layer["norm"].norm(move_axis(x, 1, -1))));
}

Value encoder_block(const Layer& block, Value x, Value places, Value padding) {
  x = x + 0.5 * feed_forward(block["feed_forward_macaron"], block["norm_ff_macaron"].norm(x));
  x = x + positional_attention(block["self_attn"], block["norm_mha"].norm(x), places, padding);
  x = x + causal_convolution(block["conv_module"], block["norm_conv"].norm(x));
  x = x + 0.5 * feed_forward(block["feed_forward"], block["norm_ff"].norm(x));
  return block["norm_final"].norm(x);
}

// ---- The decoder ----

Value decoder_block(const Layer& block, Value x, Value encoded, Value future, const Dim& heads) {
  const Value own = block["norm1"].norm(x);
  x = x + attention(block["self_attn"], own, own, future, heads);
  x = x + attention(block["src_attn"], block["norm2"].norm(x), encoded, {}, heads);
  const Value hidden = relu(block["feed_forward.w_1"].linear(block["norm3"].norm(x)));
  return x + block["feed_forward.w_2"].linear(hidden);
}

void add_encoder(Builder& builder, const Weights& weights) {
  const Layer root(builder, weights);
  const Layer encoder = root["encoder"];
  const Dim bins = encoder["global_cmvn"].parameter("mean", 1).shape()[0];
  const Value features = builder.input("features", DType::kF32, {"batch", "frames", bins});
  const Value lengths = builder.input("lengths", DType::kI32, {"batch"});

  Value x = embed(encoder, features);
  const Dim steps = x.shape()[1];
  const Value places = positions(encoder, steps, x.shape()[2]);
  const Value ends = unsqueeze(subsampled(cast(lengths, DType::kI64)), {1, 2, 3});
  const Value padding = greater_equal(arange(builder, steps), ends);
  for (const Layer& block : encoder["encoders"].parts())
    x = encoder_block(block, x, places, padding);
  x = encoder["after_norm"].norm(x);

  builder.output("log_probs", log_softmax(root["ctc.ctc_lo"].linear(x), {-1}));
  builder.output("encoded", x);
}

void add_decoder(Builder& builder, const Weights& weights) {
  const Layer root(builder, weights);
  const Layer decoder = root["decoder.left_decoder"];
  // No weight of the decoder's shows its heads, so it has as many as the encoder.
  const Dim heads = root["encoder.encoders.0.self_attn"].parameter("pos_bias_u", 2).shape()[0];
  const Value table = decoder["embed.0"].parameter("weight", 2);
  const Dim width = table.shape()[1];
  const Value encoded = builder.input("encoded", DType::kF32, {1, "steps", width});
  const Value sentences = builder.input("sentences", DType::kI64, {"count", "places"});
  const Dim length = sentences.shape()[1] - 1;

  Value x = take(table, slice(sentences, 1, 0, length), 0) * root_of(width);
  x = x + positions(root["encoder"], length, width);
  const Value future = greater(arange(builder, length), unsqueeze(arange(builder, length), {1}));
  for (const Layer& block : decoder["decoders"].parts())
    x = decoder_block(block, x, encoded, future, heads);
  x = log_softmax(decoder["output_layer"].linear(decoder["after_norm"].norm(x)), {-1});

  const Value next = unsqueeze(slice(sentences, 1, 1, length), {2});
  builder.output("log_probs", squeeze(take_along_axis(x, next, 2), {2}));
}

Program build(void (&add)(Builder&, const Weights&), const Weights& weights) {
  Builder builder;
  try {
    add(builder, weights);
  } catch (const Error& error) {
    throw Error(fmt::format("layer '{}': {}", builder.source(), error.what()), error.kind());
  }
  return std::move(builder).build();
}

}  // namespace

Program build_encoder(const Weights& weights) { return build(add_encoder, weights); }
Program build_decoder(const Weights& weights) { return build(add_decoder, weights); }

bool has_decoder(const Weights& weights) {
  return !weights.with_prefix("decoder.left_decoder.").empty();
}

}  // namespace conformer
