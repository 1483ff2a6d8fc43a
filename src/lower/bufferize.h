#pragma once

#include <map>
#include <set>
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

/// Where an operand goes in the result of an `op::ConcatInPlace`, or of a group that only pads.
struct Part {
  const Node* whole;
  std::size_t operand;
  std::vector<fusion::View::Cut> cuts;
};

/// None for any other node.
[[nodiscard]] std::vector<Part> parts_of(const Program& program, const Node& whole);

/// Whether `node` is a kernel that can read and write through views.
[[nodiscard]] bool takes_views(const Node& node);

/// The values that are made in the place that a concat or a padding has for them.
[[nodiscard]] std::map<ValueId, Part> place_parts(const Program& program);

/// The scatters that may write into their data, since nothing reads it later. That is a kernel's
/// result, or one of the first inputs, which a loop has `carried`. It neither is nor holds one of
/// `parts`.
[[nodiscard]] std::set<const Node*> find_overwrites(const Program& program, std::size_t carried,
                                                    const std::map<ValueId, Part>& parts);

/// The appends and scatters whose result may overwrite their first operand: an output, and one of
/// the first `given` inputs that nothing else reads. An append's result is a view of a buffer with
/// room to grow.
[[nodiscard]] std::map<const Node*, plan::Cache> find_caches(const Program& program, int given);

}  // namespace cinter::lower
