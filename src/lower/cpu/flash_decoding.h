#pragma once

#include "lower/attention_formulas.h"

namespace cinter::lower {

/// Flash attention for few rows, in two kernels. Neither has a task where `is_wanted` is 0.
class FlashDecoding {
 public:
  FlashDecoding(const AttentionFormulas& a, Dim is_wanted, const Target& target,
                GroupFormulas& group);

  /// Cuts the keys into splits, and reduces each to a tuple for each row.
  [[nodiscard]] loop::Block split() const;
  /// Combines each row's tuples.
  [[nodiscard]] loop::Block merge() const;

 private:
  class Task;

  /// Where a tuple starts in `tuples_`. It has its sums, then its top and its total.
  [[nodiscard]] Dim tuple_of(const Dim& head, const Dim& row, const Dim& split) const;

  const AttentionFormulas& a_;
  Dim is_wanted_;
  int64_t lanes_;
  int64_t registers_;
  int64_t block_;  ///< Of keys.
  Dim splits_;
  loop::Buffer tuples_;
};

}  // namespace cinter::lower
