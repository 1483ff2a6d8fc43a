#pragma once

#include "fusion/attention.h"
#include "lower/group_formulas.h"

namespace cinter::lower {

/// The elements that the kernels of attention read and write. All the axes before the rows count as
/// one, of heads.
class AttentionFormulas {
 public:
  AttentionFormulas(const Program& group, const fusion::Attention& attention,
                    GroupFormulas& formulas);

  [[nodiscard]] loop::Expr query(const Dim& head, const Dim& row, const Dim& i) const;
  [[nodiscard]] loop::Expr key(const Dim& head, const Dim& key, const Dim& i) const;
  [[nodiscard]] loop::Expr value(const Dim& head, const Dim& key, const Dim& i) const;
  [[nodiscard]] loop::Expr score(const Dim& head, const Dim& row, const Dim& key,
                                 const loop::Expr& logit) const;
  [[nodiscard]] loop::Block write(const Dim& head, const Dim& row, const Dim& i,
                                  const loop::Expr& result) const;

  /// Whether anything is added to the logits, or selected instead of them.
  [[nodiscard]] bool has_mask() const { return !mask_.as<loop::Constant>(); }
  /// Whether the rows may differ in the keys that they discard, as under a causal mask.
  [[nodiscard]] bool mask_varies_by_row() const;
  /// Whether the scores read a matrix of rows by keys, such as a table of relative positions.
  [[nodiscard]] bool reads_a_matrix() const;
  /// What the score would be, were the logit 0. It takes no matmul.
  [[nodiscard]] loop::Expr mask(const Dim& head, const Dim& row, const Dim& key) const;
  /// Whether a key with this mask can have any weight, beside one with the mask `best`. It has none
  /// at -inf, or at the least float, which frameworks also write.
  [[nodiscard]] static loop::Expr can_count(const loop::Expr& mask, const loop::Expr& best);

  /// Scales every weight, and so cancels in the result. It keeps a row's total at most 1, so that
  /// its sums overflow only where the softmax's own would.
  [[nodiscard]] loop::Expr share() const;
  /// What turns a row's sums into its result.
  [[nodiscard]] loop::Expr inverse(const loop::Expr& total) const;

  /// The most neighbouring heads, up to `most`, that always share their keys and values.
  [[nodiscard]] int64_t heads_in_a_group(int64_t most) const;

  const Dim heads;
  const Dim rows;
  const Dim keys;
  const int64_t head_size;
  const int64_t value_size;

 private:
  [[nodiscard]] Substitution point(const Dim& head, const Dim& row, const Dim& key,
                                   const Dim& i) const;

  const GroupFormulas& formulas_;
  bool is_safe_;
  Symbol head_;
  Symbol row_;
  Symbol key_;
  Symbol i_;
  Indices outer_;  ///< The result's indices before its rows, in terms of `head_`.
  loop::Buffer logit_;
  loop::Expr query_;
  loop::Expr key_element_;
  loop::Expr value_;
  loop::Expr score_;
  loop::Expr mask_;
};

/// The top of a tuple that has no key yet. It is finite, so that a score of -inf weighs 0 beside
/// it.
[[nodiscard]] double no_top();

/// `exp(score - top)`.
[[nodiscard]] loop::Expr weight_of(const loop::Expr& score, const loop::Expr& top);

}  // namespace cinter::lower
