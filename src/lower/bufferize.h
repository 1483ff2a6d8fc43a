#pragma once

#include <map>
#include <vector>

#include "fusion/view.h"
#include "graph/program.h"
#include "runtime/plan.h"

/// Decides which values of a fused program lie inside another's buffer. Kernels read and write
/// those through a view, so nothing moves.
///
///     a = fusion(x)                  a is y[:, 0:16]
///     b = fusion(x)                  b is y[:, 16:64]
///     y = concat_in_place(a, b)      launches nothing
///
/// Whatever needs such a value contiguous, as a host call does, gets a copy from the planner.
namespace cinter::lower {

/// Where an operand of an `op::ConcatInPlace` goes.
struct Part {
  const Node* concat;
  std::size_t operand;
  fusion::View::Cut cut;
};

[[nodiscard]] std::vector<Part> parts_of(const Program& program, const Node& concat);

/// Whether `node` is a kernel that can read and write through views.
[[nodiscard]] bool takes_views(const Node& node);

/// The values that are made in the place that a concat has for them.
[[nodiscard]] std::map<ValueId, Part> place_parts(const Program& program);

/// The appends and scatters whose result may overwrite their first operand: an output, and one of
/// the first `given` inputs that nothing else reads. An append's result is a view of a buffer with
/// room to grow.
[[nodiscard]] std::map<const Node*, plan::Cache> find_caches(const Program& program, int given);

}  // namespace cinter::lower
