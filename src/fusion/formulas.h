#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "base/indices.h"
#include "graph/program.h"
#include "loop/expr.h"

namespace cinter::fusion {

/// Writes one element of any value of a group as an expression, by inlining its ops as far back as
/// the values that lie in memory. With `x` in memory, `exp(transpose(x))` at [i, j] is
/// `exp(x[j, i])`. A fault's site is the position of its node.
class Formulas {
 public:
  using Reader = std::function<loop::Expr(const Indices&)>;

  explicit Formulas(const Program& group)
      : group_(group), readers_(group.values.size()), elements_(group.values.size()) {}

  /// Says how to read `value`, as is needed for each input, reduction and contraction.
  void read_as(ValueId value, Reader reader) { readers_[value] = std::move(reader); }

  loop::Expr element(ValueId value, const Indices& at);

 protected:
  /// One axis of a padded operand: `low` cells, then its elements `spacing` apart.
  struct Padding {
    Dim low;
    Dim high;
    int64_t spacing = 1;
  };

  [[nodiscard]] const Shape& shape(ValueId value) const { return group_.type(value).shape; }

  loop::Expr compute(const Node& node, const Indices& at);
  /// Takes `at` from the padded operand to `value` itself, and gives whether it then lies inside.
  loop::Expr unpad(ValueId value, Indices& at, const std::vector<Padding>& padding) const;
  loop::Expr padded(ValueId value, Indices at, const std::vector<Padding>& padding,
                    const loop::Expr& fill);

  const Program& group_;

 private:
  struct IndicesOrder {
    bool operator()(const Indices& a, const Indices& b) const {
      return std::ranges::lexicographical_compare(a, b, DimOrder());
    }
  };

  loop::Expr viewed(ValueId value, Indices at);
  loop::Expr packed(ValueId value, const op::Layout& layout, const Indices& at);
  loop::Expr joined(std::span<const ValueId> parts, int axis, const Indices& at);
  loop::Expr gathered(const Node& node, int axis, const Indices& at);

  std::vector<Reader> readers_;
  /// For each value that has no reader, the elements built so far, so that they are shared.
  std::vector<std::map<Indices, loop::Expr, IndicesOrder>> elements_;
};

}  // namespace cinter::fusion
