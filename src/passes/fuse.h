#pragma once

#include <map>
#include <string>
#include <utility>

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// For the bodies of two fusions, the earlier first, why their ops were last refused one kernel.
using Refusals = std::map<std::pair<Region, Region>, std::string>;

/// Puts every op that needs a kernel into an `op::Fusion`.
///
/// Each value that is worth materialising starts a group, with a copy of all the inlined ops that
/// it is computed from. In program order, a group then joins those that it reads, and those that
/// read the same large value, wherever that makes no cycle and cost/fusion.h finds no reason
/// against it. So what fuses follows from dependence alone, and not from the ops' names.
[[nodiscard]] Program fuse(const Program& program, const Target& target,
                           Refusals* refusals = nullptr);

/// The same with a group for each op, but for views and constants, which go with their readers.
[[nodiscard]] Program group_op_by_op(const Program& program, Refusals* refusals = nullptr);

/// Why an opaque op fuses with nothing.
[[nodiscard]] std::string why_alone(const Node& node);

}  // namespace cinter::passes
