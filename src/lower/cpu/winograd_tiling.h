#pragma once

#include "cost/winograd.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// Schedules a whole Winograd convolution, so that its patches and products never leave the caches:
///
///     parallel n, row of patches, some patches of that row
///       transform their columns
///       for each i
///         transform row i of the patches
///         for each j: products[i, j] = patches[i, j] @ weights[i, j]
///       transform the products, and run the epilogue
void schedule_winograd(te::Schedule& schedule, const fusion::ComputeDag& dag,
                       const cost::WinogradPlan& plan, const Target& target);

}  // namespace cinter::lower
