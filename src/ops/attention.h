#pragma once

#include <optional>

#include "ops/ops.h"

/// Attention, and what goes with it. Its tensors are [batch, heads, length, head size].
namespace cinter::ops {

/// The softmax of f32 or f64 `scores`, where a line of nothing but -inf gives zeros. `sink`, which
/// may be absent, counts as one more score in each line.
Value safe_softmax(Value scores, int64_t axis, Value sink = {});

/// From [batch, length, heads * head size], and back.
Value split_heads(Value x, int64_t heads);
Value merge_heads(Value x);

/// How the scores Q K^T become attention weights. Any of the values may be absent.
struct Scoring {
  /// Without one, it is 1 / sqrt(head size).
  std::optional<double> scale;
  /// If positive, the scaled scores become softcap * tanh(scores / softcap).
  double softcap = 0;
  /// Added after the softcap. It and `visible` broadcast to [batch, heads, queries, keys].
  Value bias;
  /// False where a key gets no weight.
  Value visible;
  /// Broadcasts to [heads]: the score of one more key, whose value is zero.
  Value sink;
  /// The softmax is in f64, whatever the inputs are.
  bool precise = false;
};

/// The factor that scales the scores.
Value scale_of(Value queries, const Scoring& scoring);

/// All but the output are [batch, heads, queries, keys], in the dtype of arithmetic.
struct Attended {
  Value output;
  Value scaled;
  Value capped;
  Value masked;
  Value weights;
};

/// Scaled dot-product attention. A query whose keys are all masked gives zeros. With fewer KV heads
/// than query heads (grouped-query attention), the query heads that share a KV head become extra
/// rows of its matmuls, so keys and values are not repeated.
[[nodiscard]] Attended attention(Value queries, Value keys, Value values, const Scoring& scoring);

/// Which elements of a head are rotated as a pair: i and i + pairs, or 2i and 2i + 1 (interleaved).
enum class Pairing : std::uint8_t { kHalves, kNeighbours };

/// RoPE. Rotates the first `2 * pairs` elements of each head, and keeps the rest. `cosines` and
/// `sines` broadcast to [batch, length, pairs].
Value rotary_embedding(Value x, Value cosines, Value sines, Pairing pairing);

/// `x` times a matrix, plus a vector that may be absent.
Value linear(Value x, Value weights, Value bias);

/// Pads the end of `axis` with `fill`, until it has `length`.
Value pad_to(Value x, int64_t axis, const Dim& length, double fill);

/// `indices` as i64. An index outside [0, count), even a negative one, is a run-time error.
Value in_range(Value indices, const Dim& count);

/// Guards that `x`, which is called `what` in the error, has this shape. Nothing broadcasts.
Value with_shape(Value x, const Shape& shape, std::string_view what);

}  // namespace cinter::ops
