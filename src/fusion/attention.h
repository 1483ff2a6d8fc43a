#pragma once

#include <optional>
#include <set>

#include "graph/program.h"

namespace cinter::fusion {

/// Two matmuls into f32 with a softmax between them, however the model wrote that:
///
///     logits = dot(queries, keys)              [..., rows, keys]
///     scores = f(logits, ...)                  any elementwise ops: a scale, a cap, a bias, a mask
///     result = dot(softmax(scores), values)
///
/// Reshapes may lie between these, if they keep the last two axes.
struct Attention {
  /// How what joins the logits varies with both the row and the key, if it does.
  enum class Mask : std::uint8_t {
    kNone,
    kFormula,  ///< It follows from positions, as a causal one does.
    kMatrix,   ///< It lies in memory.
  };

  const Node* logits;
  ValueId scores;
  const Node* result;
  bool is_safe;  ///< A row of nothing but -inf gives zeros, and not NaN.
  Mask mask;
  Dim rows;
  Dim keys;
  int64_t head_size;
  int64_t value_size;
  DType dtype;          ///< Of the queries and the keys, which may have 16 bits.
  std::set<int> nodes;  ///< The positions of all that lead from the first matmul to the second.
};

/// The attention whose second matmul is `node`, if it is one.
[[nodiscard]] std::optional<Attention> find_attention(const Program& program, const Node& node);

/// The attention that a fusion's body is, if it holds no other reduction and gives nothing else.
/// Reshapes and transposes may follow it.
[[nodiscard]] std::optional<Attention> as_attention(const Program& group);

}  // namespace cinter::fusion
