#pragma once

#include <optional>

#include "cost/matmul_plan.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// The loops over register tiles, at which a caller may compute other stages.
struct MatmulLoops {
  Symbol panels;
  std::optional<Symbol> tiles;  ///< Of rows, if there are any.
};

/// Schedules one GEMM within a task:
///
///     for each panel of columns
///       for each tile of rows
///         for each K block                 a fresh tile of sums, in registers
///           for each k                     prefetches
///             unrolled: each row
///               mma: the panel's columns
MatmulLoops schedule_matmul(te::Stage& loops, const fusion::Matmul& matmul,
                            const cost::MatmulConfig& config, const Target& target);

}  // namespace cinter::lower
