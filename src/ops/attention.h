#pragma once

#include <optional>

#include "ops/ops.h"

/// Attention, and what goes with it. Its tensors are [batch, heads, length, head size].
namespace cinter::ops {

/// From [batch, length, heads * head size], and back.
Value split_heads(Value x, int64_t heads);
Value merge_heads(Value x);

/// How the products of queries and keys become weights. Any of the values may be absent.
struct Scoring {
  /// Without one, it is 1 / sqrt(head size).
  std::optional<double> scale;
  /// If it is positive, tanh squeezes the scaled products into (-softcap, softcap).
  double softcap = 0;
  /// Is added next. It and `visible` broadcast to [batch, heads, queries, keys].
  Value bias;
  /// False where a key gets no weight.
  Value visible;
  /// Broadcasts to [heads]: the score of one more key, whose value is zero.
  Value sink;
  /// The softmax is in f64, whatever the inputs are.
  bool precise = false;
};

/// What the products of `queries` are multiplied by.
Value scale_of(Value queries, const Scoring& scoring);

/// All but the output are [batch, heads, queries, keys], in the dtype of arithmetic.
struct Attended {
  Value output;
  Value scaled;
  Value capped;
  Value masked;
  Value weights;
};

/// A query that sees no key gives zeros. There may be fewer heads of keys and values than of
/// queries. Each then serves a run of neighbours, as more rows of its products, and is not
/// repeated.
[[nodiscard]] Attended attention(Value queries, Value keys, Value values, const Scoring& scoring);

/// Which elements of a head turn together.
enum class Pairing : std::uint8_t { kHalves, kNeighbours };

/// Turns the first `2 * pairs` elements of each head, and keeps the rest. `cosines` and `sines`
/// broadcast to [batch, length, pairs].
Value rotary_embedding(Value x, Value cosines, Value sines, Pairing pairing);

/// `x` times a matrix, plus a vector that may be absent.
Value linear(Value x, Value weights, Value bias);

/// Adds cells of `fill` at the end of `axis`, until it has `length`.
Value pad_to(Value x, int64_t axis, const Dim& length, double fill);

/// `indices` as i64. One outside [0, count) ends the run, as in a gather, even if it is negative.
Value in_range(Value indices, const Dim& count);

/// Guards that `x`, which is called `what` in the error, has this shape. Nothing broadcasts.
Value with_shape(Value x, const Shape& shape, std::string_view what);

}  // namespace cinter::ops
