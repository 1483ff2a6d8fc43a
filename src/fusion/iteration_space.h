#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/views.h"

namespace cinter::fusion {

/// The axes that a value is computed along, which need not be its own. A matmul takes all its rows
/// as one axis, and what follows it through elementwise ops, reshapes and transposes keeps its
/// axes, and so can share its loops. No axis has the constant extent 1.
///
/// For `transpose(reshape(y, [m, 2, 8]), [1, 0, 2])` of a matmul's `y`, the axes are still its `i`
/// and `j`, and the indices are `[j / 8, i, j % 8]`.
struct IterationSpace {
  std::vector<Symbol> axes;
  Indices indices;  ///< The value's element at each point of the axes. Each is met once.
  std::function<Indices(const Indices&)> locate;  ///< The inverse: the point of an element.
};

/// An axis for each of the shape's own.
[[nodiscard]] IterationSpace identity_space(const Shape& shape);

/// The space that `node`, a reshape, a transpose or a pack with no padding, gives its result.
[[nodiscard]] IterationSpace space_after(const Program& program, const Node& node,
                                         const IterationSpace& operand);

struct ReductionSpace {
  IterationSpace kept;
  std::vector<Symbol> reduced;
};

/// Splits the axes of the operand's space, unless one of its axes spans both a kept and a reduced
/// axis.
[[nodiscard]] std::optional<ReductionSpace> split_for_reduction(const IterationSpace& operand,
                                                                const std::vector<int>& axes);

}  // namespace cinter::fusion
