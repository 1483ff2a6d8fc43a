// The attention ops of com.microsoft. Where their schemas leave something open, they do as ONNX
// Runtime's CPU kernels do.

#include <array>
#include <cmath>
#include <limits>

#include "import/onnx/quantized_ops.h"
#include "import/onnx/table.h"
#include "import/onnx/transformer_ops.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

struct Projections {
  Value queries;
  KeysAndValues fresh;
};

/// A scale of 0 stands for the usual one.
std::optional<double> scale_attribute(Call& call) {
  const float scale = call.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional<double>(scale);
}

/// A mask or a bias, which may be absent, with one column for each key or else a static 1. So no
/// kernel has to test whether it broadcasts along the keys.
Value for_each_key(Value x, const Dim& keys, std::string_view what) {
  if (!x || x.rank() == 0 || x.shape().back() == 1) return x;
  Shape shape = x.shape();
  shape.back() = keys;
  return with_shape(x, shape, what);
}

// ---- Attention and MultiHeadAttention ----

/// Which keys are not padding. A 1-D mask holds where each sequence ends, and then perhaps where
/// each starts. Any other mask is positive at such keys.
Value unpadded_keys(Value mask, const Shape& scores) {
  const Dim& batch = scores[0];
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Value kept = greater(for_each_key(mask, scores[3], "the mask"), 0);
    return unsqueeze(kept, mask.rank() == 2 ? Axes{1, 2} : Axes{1});
  }
  if (mask.rank() != 1)
    fail("the mask must have rank 1, 2 or 3, but is {}", to_string(mask.type()));
  const Value key = positions(mask.builder(), scores, 3);
  const auto bound = [&](Value vector) { return per_sequence(vector, batch, "the mask"); };
  if (mask.shape()[0] == 2 * batch) {
    return less(key, bound(slice(mask, 0, 0, batch))) &
           greater_equal(key, bound(slice(mask, 0, batch, batch)));
  }
  // The rest of the longest form holds running totals of the lengths, which say nothing new.
  return less(key, bound(mask.shape()[0] == 3 * batch + 2 ? slice(mask, 0, 0, batch) : mask));
}

/// Attention where padding only adds a negative bias, so a sequence that is all padding attends to
/// all of it.
Attended padded_attention(Call& call, Value q, const KeysAndValues& all, const Dim& past_length,
                          Value mask, Value bias) {
  Builder& builder = call.builder();
  const Shape scores{q.shape()[0], q.shape()[1], q.shape()[2], all.keys.shape()[2]};
  const Value zero = scalar_like(widen(q), 0);
  const float lowering = call.real("mask_filter_value", -10000);
  Scoring scoring;
  scoring.scale = scale_attribute(call);
  if (mask) scoring.bias = where(unpadded_keys(mask, scores), zero, lowering);
  if (call.flag("unidirectional")) {
    // ONNX Runtime's kernels disagree on how to align any others.
    const Dim surplus = scores[3] - scores[2];
    builder.require({min(max(scores[2] - 1, 0), 1) * (surplus - past_length),
                     Guard::Relation::kEqual, 0,
                     "unidirectional attention takes one query, or one for each new key", ""});
    const Value query = size_value(builder, surplus) + positions(builder, scores, 2);
    scoring.bias = where(less_equal(positions(builder, scores, 3), query),
                         mask ? scoring.bias : zero, std::numeric_limits<float>::lowest());
  }
  bias = for_each_key(bias, scores[3], "the attention bias");
  if (bias) scoring.bias = scoring.bias ? scoring.bias + widen(bias) : bias;
  return attention(q, all.keys, all.values, scoring);
}

/// `joined` holds the queries, the keys and the values side by side.
Projections split_projections(Call& call, Value joined) {
  expect_rank(joined, 3, "the input");
  Shape widths(3, floor_div(joined.shape()[2], 3));
  if (const std::optional<Ints> given = call.find<Ints>("qkv_hidden_sizes")) {
    if (given->size() != 3) fail("attribute 'qkv_hidden_sizes' needs 3 values");
    widths.assign(given->begin(), given->end());
  }
  const std::vector<Value> parts = split(joined, 2, widths);
  const int64_t heads = count_attribute(call, "num_heads", 1);
  return {split_heads(parts[0], heads),
          {split_heads(parts[1], heads), split_heads(parts[2], heads)}};
}

/// The last three may be absent.
Outputs self_attention(Call& call, Value joined, Value mask, Value past, Value bias) {
  call.expect("do_rotary", 0);
  call.has_no_effect("rotary_embedding_dim");
  call.expect("past_present_share_buffer", 0);
  auto [q, all] = split_projections(call, joined);
  // One tensor holds the cache of keys and then that of values, so their heads must be as wide.
  Value present;
  if (past || call.has_outputs_from(1)) {
    present = concat({unsqueeze(all.keys, {0}), unsqueeze(all.values, {0})}, 0);
  }
  if (past) {
    present = concat({past, present}, 3);
    all = {squeeze(slice(present, 0, 0, 1), {0}), squeeze(slice(present, 0, 1, 1), {0})};
  }
  const Attended result = padded_attention(call, q, all, past ? past.shape()[3] : 0, mask, bias);
  return std::vector{merge_heads(result.output), present};
}

Outputs convert_attention(Call& call) {
  return self_attention(call, linear(call.input(0), call.input(1), call.optional_input(2)),
                        call.optional_input(3), call.optional_input(4), call.optional_input(5));
}

Outputs convert_quantized_attention(Call& call) {
  const Value y = dequantized_matmul({call.input(0), call.input(3), call.optional_input(6)},
                                     {call.input(1), call.input(4), call.optional_input(7)});
  const Value bias = call.input(2);
  return self_attention(call, implicit_cast(y + broadcast_to(widen(bias), y.shape()), bias.dtype()),
                        call.optional_input(5), call.optional_input(8), {});
}

/// The `count` tensors in one of [batch, length, heads, count, head size], with their heads joined.
std::vector<Value> unpack(Value packed, int64_t heads, int count) {
  expect_rank(packed, 5, "a packed input");
  const Shape& shape = packed.shape();
  packed = with_shape(packed, {shape[0], shape[1], heads, count, shape[4]}, "a packed input");
  std::vector<Value> parts = split(packed, 3, Shape(count, 1));
  for (Value& part : parts) part = reshape(part, {shape[0], shape[1], heads * shape[4]});
  return parts;
}

Projections multi_head_inputs(Call& call) {
  const int64_t heads = count_attribute(call, "num_heads", 1);
  std::vector<Value> parts;
  if (!call.optional_input(1)) {
    parts = unpack(call.input(0), heads, 3);
  } else {
    parts = call.optional_input(2) ? std::vector{call.input(1), call.input(2)}
                                   : unpack(call.input(1), heads, 2);
    parts.insert(parts.begin(), call.input(0));
  }
  const Value bias = call.optional_input(3);
  Dim start;
  for (Value& part : parts) {
    // Keys and values of rank 4 come from a cache, and already include their bias.
    const bool cached = part.rank() == 4 && &part != parts.data();
    if (!cached) expect_rank(part, 3, "each of the queries, keys and values");
    const Dim width = cached ? part.shape()[1] * part.shape()[3] : part.shape()[2];
    if (!cached) part = split_heads(bias ? part + slice(bias, 0, start, width) : part, heads);
    start += width;
  }
  if (bias) with_shape(bias, {start}, "the bias");
  return {parts[0], {parts[1], parts[2]}};
}

Outputs convert_multi_head_attention(Call& call) {
  const auto [q, fresh] = multi_head_inputs(call);
  const KeysAndValues past = past_inputs(call, 6);
  const KeysAndValues all = appended(past, fresh);
  const Attended result = padded_attention(call, q, all, past.keys ? past.keys.shape()[2] : 0,
                                           call.optional_input(4), call.optional_input(5));
  return std::vector{merge_heads(result.output), all.keys, all.values,
                     implicit_cast(result.masked, q.dtype())};
}

// ---- RelativePositionBias ----

/// T5's bias, as [1, heads, queries, keys]. Half of the buckets hold one distance each, and the
/// rest hold logarithmically growing ranges, up to `max_distance`. If it is bidirectional, keys
/// after the query have buckets of their own, and otherwise use that of distance 0. The table is
/// column-major.
Outputs convert_relative_position_bias(Call& call) {
  Builder& builder = call.builder();
  const Value table = call.input(0);
  expect_rank(table, 2, "the table");
  const bool both_ways = call.flag("is_bidirectional");
  const int64_t buckets = static_size(table.shape()[0], "its count of buckets") / (both_ways + 1);
  const int64_t exact = buckets / 2;
  const int64_t farthest = count_attribute(call, "max_distance", exact + 1);
  constexpr int64_t kMaxBuckets = 4096;
  if (buckets < 2 || buckets > kMaxBuckets)
    fail("each direction has {} buckets, and must have from 2 to {}", buckets, kMaxBuckets);

  const Shape scores{call.dim(1), call.dim(2)};
  const Value ahead = positions(builder, scores, 1) - positions(builder, scores, 0);
  const Value distance = both_ways ? abs(ahead) : maximum(-ahead, 0);
  // Comparing with each bucket's least distance leaves nothing to the rounding of a logarithm.
  Shape starts;
  for (int64_t bucket = 1; bucket < buckets; ++bucket) {
    const double share = static_cast<double>(bucket - exact) / (buckets - exact);
    const double start = exact * std::pow(static_cast<double>(farthest) / exact, share);
    starts.emplace_back(bucket < exact ? bucket : static_cast<int64_t>(std::ceil(start - 1e-6)));
  }
  const Value passed = less_equal(size_vector(builder, starts), unsqueeze(distance, {-1}));
  Value bucket = sum(cast(passed, DType::kI64), {-1});
  if (both_ways) bucket = where(greater(ahead, 0), bucket + buckets, bucket);
  return unsqueeze(take(reshape(table, {table.shape()[1], table.shape()[0]}), bucket, 1), {0});
}

// ---- RotaryEmbedding ----

/// Applies RoPE to `x`, with the rows at `position_ids` of the cos and sin tables in inputs `first`
/// and `first + 1`.
Value rotate(Call& call, Value x, Value position_ids, int first, const Dim& pairs,
             Pairing pairing) {
  const auto angles = [&](int i) {
    const Value table = call.input(i);
    expect_rank(table, 2, "a table of angles");
    return take(slice(table, 1, 0, pairs), in_range(position_ids, table.shape()[0]), 0);
  };
  return rotary_embedding(x, angles(first), angles(first + 1), pairing);
}

Outputs convert_rotary_embedding(Call& call) {
  call.expect("is_packed_batching", 0);
  if (call.real("scale", 1) != 1) fail("attribute 'scale' must be 1");
  Value x = call.input(0);
  expect_rank(call.input(2), 2, "a table of angles");
  const Dim& angles = call.input(2).shape()[1];
  const int64_t rotary_dim = count_attribute(call, "rotary_embedding_dim", 0, 0);
  const int64_t heads = count_attribute(call, "num_heads", 0, 0);
  if (rotary_dim > 0 && heads == 0) fail("attribute 'rotary_embedding_dim' needs 'num_heads'");
  if (rotary_dim % 2 != 0)
    fail("attribute 'rotary_embedding_dim' is {}, and must be even", rotary_dim);
  if (x.rank() == 3) {
    const Dim whole_heads = floor_div(x.shape()[2], max(2 * angles, 1));
    x = split_heads(x, rotary_dim > 0 ? heads : static_size(whole_heads, "the count of heads"));
  }
  expect_rank(x, 4, "the input");
  if (rotary_dim == 0) {
    call.builder().require({2 * angles, Guard::Relation::kEqual, x.shape()[3],
                            "there must be one angle for each pair in a head", ""});
  }

  // A single position is that of the first token.
  Value position_ids = call.input(1);
  if (position_ids.rank() < 2) {
    position_ids =
        cast(reshape(position_ids, {}), DType::kI64) + arange(call.builder(), x.shape()[2]);
  }
  const Value y = rotate(call, x, position_ids, 2, rotary_dim > 0 ? rotary_dim / 2 : angles,
                         pairing_attribute(call, "interleaved"));
  return call.input(0).rank() == 3 ? merge_heads(y) : y;
}

// ---- GroupQueryAttention ----

Projections grouped_inputs(Call& call) {
  const int64_t heads = count_attribute(call, "num_heads", 1);
  const int64_t groups = count_attribute(call, "kv_num_heads", 1);
  const std::vector<Value> parts =
      call.optional_input(1) || call.optional_input(2)
          ? std::vector{split_heads(call.input(0), heads), split_heads(call.input(1), groups),
                        split_heads(call.input(2), groups)}
          : split(split_heads(call.input(0), heads + 2 * groups), 1, {heads, groups, groups});
  const Shape& q = parts[0].shape();
  // A layer that reads the cache of another has no new keys.
  const Dim& length = parts[1].shape()[2];
  if (length != q[2]) {
    call.builder().require({min(length, 1) * q[2], Guard::Relation::kEqual, length,
                            "there must be one new key for each query, or none", ""});
  }
  const Shape shape{q[0], groups, length, q[3]};
  Projections x{
      parts[0],
      {with_shape(parts[1], shape, "the keys"), with_shape(parts[2], shape, "the values")}};

  const float epsilon = call.real("qk_norm_epsilon", 1e-6F);
  const float query_epsilon = call.real("q_norm_epsilon", epsilon);
  const float key_epsilon = call.real("k_norm_epsilon", epsilon);
  if (call.optional_input(14) || call.optional_input(15)) {
    x.queries = rms_norm(x.queries, {-1}, call.input(14), query_epsilon);
    x.fresh.keys = rms_norm(x.fresh.keys, {-1}, call.input(15), key_epsilon);
  }
  return x;
}

/// Where the new tokens of each sequence lie in its cache. Both are [batch, 1, 1, 1].
struct Chunk {
  Value first;
  Value last;  ///< Any tokens after it are padding.
};

Chunk chunk_of(Call& call, const Shape& queries, const Dim& past_length, const Dim& total) {
  const Value last = in_range(per_sequence(call.input(5), queries[0], "'seqlens_k'"), total);
  const Value length = size_value(call.builder(), queries[2]);
  const Value count =
      call.optional_input(16)
          ? in_range(per_sequence(call.input(16), queries[0], "'query_seqlens'"), queries[2] + 1)
          : minimum(length, last + 1);
  return {in_range(last + 1 - count, past_length + 1), last};
}

/// The RoPE positions of the new tokens, as [batch, length].
Value rotary_positions(Call& call, const Chunk& chunk, const Shape& queries, const Dim& total) {
  Builder& builder = call.builder();
  const Value steps = arange(builder, queries[2]);
  if (!call.optional_input(9)) return squeeze(chunk.first, {2, 3}) + steps;
  const Value given = with_shape(call.input(9), {queries[0], queries[2]}, "the positions");
  if (call.optional_input(16)) return given;
  // Of a prompt's positions, only the very first counts.
  const Value is_prompt = equal(size_value(builder, total), size_value(builder, queries[2]));
  const Value first = slice(slice(given, 0, 0, min(queries[0], 1)), 1, 0, min(queries[2], 1));
  return where(is_prompt, sum(first, {0, 1}) + steps, given);
}

/// A cache that is as long as `past`, or `total` if that is more. Each sequence has the rows of
/// `past` before `first`, then those of `fresh`, and then zeros. So it serves a cache that grows as
/// well as one of a fixed length, and never passes on what lay in the unused rows.
Value write_chunk(Value past, Value fresh, Value first, const Dim& total) {
  const Shape& shape = fresh.shape();
  if (!past) past = slice(fresh, 2, 0, 0);
  expect_rank(past, 4, "the past");
  const Value starts = broadcast_to(squeeze(first, {2, 3}), {shape[0], shape[1]});
  return fresh.builder().emit(op::Append{2, max(past.shape()[2], total)}, {past, fresh, starts});
}

Scoring grouped_scoring(Call& call, const Chunk& chunk, const Shape& scores) {
  Builder& builder = call.builder();
  Scoring scoring;
  scoring.scale = scale_attribute(call);
  scoring.softcap = call.real("softcap", 0);
  scoring.bias = for_each_key(call.optional_input(10), scores[3], "the attention bias");
  // ONNX Runtime's own tools write -1 for "no".
  const bool smooth = count_attribute(call, "smooth_softmax", -1, 0) == 1;
  if (const Value sinks = call.optional_input(11)) {
    scoring.sink = with_shape(sinks, {scores[1]}, "the sinks");
  } else if (smooth) {
    scoring.sink = scalar_like(call.input(0), 0);
  }

  const bool causal = call.flag("causal", true);
  const Value key = positions(builder, scores, 3);
  const Value newest =
      causal ? minimum(chunk.first + positions(builder, scores, 2), chunk.last) : chunk.last;
  scoring.visible = less_equal(key, newest);
  if (const int64_t window = count_attribute(call, "local_window_size", -1, -1); window >= 0) {
    if (!causal) fail("a local window must be causal");
    scoring.visible = scoring.visible & less(newest - key, size_value(builder, window));
  }
  return scoring;
}

Outputs convert_group_query_attention(Call& call) {
  call.expect("qk_output", 0);
  call.expect("sliding_window_cache", 0);
  call.expect("k_quant_type", "NONE");
  call.expect("v_quant_type", "NONE");
  call.has_no_effect("kv_cache_bit_width");  // It is that of a quantised cache.
  auto [q, fresh] = grouped_inputs(call);
  const Shape shape = q.shape();
  const KeysAndValues past = past_inputs(call, 3);
  const Dim total = call.dim(6);
  call.builder().require({shape[2], Guard::Relation::kAtMost, total,
                          "there are more new tokens than 'total_sequence_length'", ""});
  const Dim past_length = past.keys ? past.keys.shape()[2] : 0;
  const Dim new_keys = fresh.keys.shape()[2];
  const Chunk chunk = chunk_of(call, shape, past_length, total);

  const Pairing pairing = pairing_attribute(call, "rotary_interleaved");
  if (call.flag("do_rotary")) {
    expect_rank(call.input(7), 2, "a table of angles");
    const Value position_ids = rotary_positions(call, chunk, shape, total);
    const Dim& pairs = call.input(7).shape()[1];
    q = rotate(call, q, position_ids, 7, pairs, pairing);
    fresh.keys = rotate(call, fresh.keys, slice(position_ids, 1, 0, new_keys), 7, pairs, pairing);
  } else {
    for (const int unused : {7, 8, 9}) call.optional_input(unused);
  }

  // Without new keys, the past holds those of the queries' own tokens too.
  Value kept = chunk.first;
  if (new_keys != shape[2]) {
    const Value is_shared = equal(size_value(call.builder(), new_keys), 0);
    kept = in_range(where(is_shared, chunk.last + 1, kept), past_length + 1);
  }
  const Value k = write_chunk(past.keys, fresh.keys, kept, total);
  const Value v = write_chunk(past.values, fresh.values, kept, total);
  const Attended result =
      attention(q, slice(k, 2, 0, total), slice(v, 2, 0, total),
                grouped_scoring(call, chunk, {shape[0], shape[1], shape[2], total}));
  return std::vector{merge_heads(result.output), k, v};
}

constexpr auto kConverters = std::to_array<Converter>({
    {"com.microsoft.Attention", convert_attention},
    {"com.microsoft.GroupQueryAttention", convert_group_query_attention},
    {"com.microsoft.MultiHeadAttention", convert_multi_head_attention},
    {"com.microsoft.QAttention", convert_quantized_attention},
    {"com.microsoft.RelativePositionBias", convert_relative_position_bias},
    {"com.microsoft.RotaryEmbedding", convert_rotary_embedding},
});

}  // namespace

Converters microsoft_attention_converters() { return kConverters; }

}  // namespace cinter::onnx_import
