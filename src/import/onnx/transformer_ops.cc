// Attention, its cache, and the other parts of a transformer's block.

#include "import/onnx/transformer_ops.h"

#include <array>
#include <limits>

#include "import/onnx/table.h"

namespace cinter::onnx_import {

using namespace ops;

int64_t count_attribute(Call& call, std::string_view name, int64_t least,
                        std::optional<int64_t> otherwise) {
  const int64_t count = otherwise ? call.integer(name, *otherwise) : call.get<int64_t>(name);
  if (count < least || count > kMaxDim) fail("attribute '{}' can't be {}", name, count);
  return count;
}

Pairing pairing_attribute(Call& call, std::string_view name) {
  return call.flag(name) ? Pairing::kNeighbours : Pairing::kHalves;
}

KeysAndValues past_inputs(Call& call, int first) {
  if (!call.optional_input(first) && !call.optional_input(first + 1)) return {};
  expect_rank(call.input(first), 4, "the past keys");
  expect_rank(call.input(first + 1), 4, "the past values");
  return {call.input(first), call.input(first + 1)};
}

KeysAndValues appended(const KeysAndValues& past, const KeysAndValues& fresh) {
  if (!past.keys) return fresh;
  return {concat({past.keys, fresh.keys}, 2), concat({past.values, fresh.values}, 2)};
}

Value per_sequence(Value vector, const Dim& batch, std::string_view what) {
  if (!is_integer(vector.dtype())) {
    fail("{} must be integers, but are {}", what, to_string(vector.type()));
  }
  const Value flat = with_shape(reshape(vector, {vector.type().size()}), {batch}, what);
  return reshape(cast(flat, DType::kI64), {batch, 1, 1, 1});
}

namespace {

/// Input `i` as [batch, heads, length, head size]. A rank-3 input needs the attribute for its count
/// of heads.
Value heads_input(Call& call, int i, std::string_view attribute) {
  const Value x = call.input(i);
  if (x.rank() == 3) return split_heads(x, count_attribute(call, attribute, 1));
  if (x.rank() != 4) fail("input {} must have rank 3 or 4, but is {}", i, to_string(x.type()));
  if (const int64_t heads = count_attribute(call, attribute, 0, 0); heads > 0) {
    x.builder().require({x.shape()[1], Guard::Relation::kEqual, heads,
                         fmt::format("attribute '{}' doesn't fit input {}", attribute, i), ""});
  }
  return x;
}

/// `heads` laid out as the first input was.
Value like_first_input(Call& call, Value heads) {
  return call.input(0).rank() == 3 ? merge_heads(heads) : heads;
}

/// The keys that causality, the window and the padding leave to each query.
Value visible_keys(Call& call, const Shape& scores, const Dim& past_length) {
  Builder& builder = call.builder();
  const Value key = positions(builder, scores, 3);
  Value visible;
  Value first_query = size_value(builder, past_length);
  if (call.opset() >= 24 && call.optional_input(6)) {
    if (call.optional_input(4)) fail("'nonpad_kv_seqlen' can't go with a past");
    const Value lengths = per_sequence(call.input(6), scores[0], "the counts of keys");
    visible = less(key, lengths);
    first_query = lengths - size_value(builder, scores[2]);
  }
  const Value query = first_query + positions(builder, scores, 2);
  if (call.flag("is_causal")) visible = both(visible, less_equal(key, query));
  if (call.opset() < 25) return visible;
  for (const auto& [name, distance] :
       {std::pair{"left_window_size", query - key}, {"right_window_size", key - query}}) {
    const int64_t reach = call.integer(name, -1);
    if (reach < -1) fail("attribute '{}' can't be {}", name, reach);
    if (reach >= 0) visible = both(visible, less_equal(distance, size_value(builder, reach)));
  }
  return visible;
}

Scoring scoring_of(Call& call, const Shape& scores, const Dim& past_length) {
  const DType precision = dtype_of(call.integer("softmax_precision", 1));
  if (!is_float(precision)) fail("a softmax can't be in {}", name_of(precision));
  Scoring scoring;
  scoring.scale = call.find<float>("scale");
  scoring.softcap = call.real("softcap", 0);
  scoring.precise = precision == DType::kF64;
  scoring.visible = visible_keys(call, scores, past_length);
  if (const Value mask = call.optional_input(3)) {
    // Since opset 24, the keys past a mask's end are hidden.
    const auto for_all_keys = [&](Value x, double hidden) {
      return call.opset() < 24 || x.rank() == 0 ? x : pad_to(x, -1, scores[3], hidden);
    };
    if (mask.dtype() == DType::kBool) {
      scoring.visible = both(scoring.visible, for_all_keys(mask, 0));
    } else {
      scoring.bias = for_all_keys(cast(mask, arithmetic_type(call.input(0).dtype())),
                                  -std::numeric_limits<double>::infinity());
    }
  }
  return scoring;
}

Outputs convert_attention(Call& call) {
  const Value q = heads_input(call, 0, "q_num_heads");
  const KeysAndValues past = past_inputs(call, 4);
  const auto [k, v] =
      appended(past, {heads_input(call, 1, "kv_num_heads"), heads_input(call, 2, "kv_num_heads")});
  const Shape scores{q.shape()[0], q.shape()[1], q.shape()[2], k.shape()[2]};
  const Attended result =
      attention(q, k, v, scoring_of(call, scores, past.keys ? past.keys.shape()[2] : 0));

  const std::array stages{result.scaled, result.capped, result.masked, result.weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) fail("attribute 'qk_matmul_output_mode' can't be {}", stage);
  return std::vector{like_first_input(call, result.output), k, v,
                     implicit_cast(stages[stage], q.dtype())};
}

Outputs convert_rotary_embedding(Call& call) {
  const Value x = heads_input(call, 0, "num_heads");
  const Value position_ids = call.optional_input(3);
  const int64_t rotary_dim = count_attribute(call, "rotary_embedding_dim", 0, 0);
  const auto angles = [&](int i) {
    const Value table = call.input(i);
    expect_rank(table, position_ids ? 2 : 3, "a table of angles");
    call.builder().require({2 * table.shape().back(), Guard::Relation::kEqual,
                            rotary_dim > 0 ? rotary_dim : x.shape()[3],
                            "there must be one angle for each rotated pair", ""});
    return position_ids ? take(table, position_ids, 0) : table;
  };
  return like_first_input(
      call, rotary_embedding(x, angles(1), angles(2), pairing_attribute(call, "interleaved")));
}

Outputs convert_tensor_scatter(Call& call) {
  Builder& builder = call.builder();
  const Value cache = call.input(0);
  const Value update = call.input(1);
  expect_rank(update, cache.rank(), "the update");
  const int axis = normalize_axis(call.integer("axis", -2), cache.rank());
  if (axis == 0) fail("the axis of the sequence can't be that of the batch");
  const Dim& capacity = cache.shape()[axis];
  builder.require({update.shape()[axis], Guard::Relation::kAtMost, capacity,
                   "the update is longer than the cache", ""});

  Shape rows(cache.shape().begin(), cache.shape().begin() + axis + 1);
  rows.back() = update.shape()[axis];
  Value place = positions(builder, rows, axis);
  if (const Value starts = call.optional_input(2)) {
    Shape column(rows.size(), 1);
    column.front() = rows.front();
    place = place + reshape(per_sequence(starts, rows.front(), "the write indices"), column);
  }
  const bool circular = call.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  place = circular ? floored_mod(place, size_value(builder, capacity)) : in_range(place, capacity);

  std::vector operands{cache, update};
  for (int outer = 0; outer <= axis; ++outer) {
    operands.push_back(broadcast_to(outer < axis ? positions(builder, rows, outer) : place, rows));
  }
  return builder.emit(op::Scatter{0, {}}, operands);
}

/// The second input times `opened`, which is the first after its activation.
Value gated(Call& call, Value opened) {
  const Value x = with_shape(call.input(1), opened.shape(), "the linear input");
  return implicit_cast(opened * widen(x), x.dtype());
}

Outputs convert_swi_glu(Call& call) {
  return gated(call, silu(widen(call.input(0)), call.real("alpha", 1)));
}

Outputs convert_ge_glu(Call& call) {
  const bool approximate = call.choice<bool>("approximate", {{"none", false}, {"tanh", true}});
  return gated(call, (approximate ? gelu_tanh : gelu)(widen(call.input(0))));
}

Outputs convert_causal_conv_with_state(Call& call) {
  const Value x = call.input(0);
  const Value weights = call.input(1);
  expect_rank(x, 3, "the input");
  expect_rank(weights, 3, "the weights");
  const int64_t channels = static_size(weights.shape()[0], "the count of channels");
  const int64_t size = static_size(weights.shape()[2], "the size of the window");
  if (size < 1) fail("the window is empty");
  const int64_t dilation = call.opset() < 29 ? 1 : count_attribute(call, "dilation", 1, 1);
  const Dim& length = x.shape()[2];
  const Shape state{x.shape()[0], channels, Dim(size - 1) * dilation};

  const Value past = call.optional_input(3) ? with_shape(call.input(3), state, "the past state")
                                            : broadcast_to(scalar_like(x, 0), state);
  const Value samples = concat({past, x}, 2);
  // One element of padding keeps the output from being empty when the input is.
  const op::Window window{size, 1, dilation, 0, 1};
  const Value y =
      slice(conv(widen(samples), widen(weights), call.optional_input(2), {window}, channels), 2, 0,
            length);
  const bool activated =
      call.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}});
  return std::vector{implicit_cast(activated ? silu(y) : y, x.dtype()),
                     slice(samples, 2, length, state[2])};
}

constexpr auto kConverters = std::to_array<Converter>({
    {"Attention", convert_attention, 23},
    {"CausalConvWithState", convert_causal_conv_with_state, 27},
    {"GeGLU", convert_ge_glu, 29},
    {"RotaryEmbedding", convert_rotary_embedding, 23},
    {"SwiGLU", convert_swi_glu, 28},
    {"TensorScatter", convert_tensor_scatter, 24},
});

}  // namespace

Converters transformer_converters() { return kConverters; }

}  // namespace cinter::onnx_import
