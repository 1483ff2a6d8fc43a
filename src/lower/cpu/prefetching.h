#pragma once

#include "fusion/shared_axes.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// Adds prefetches to a scheduled group that has no matmul, where the hardware's own would come too
/// late. A tile has `tile_length` points along the last of the `shared` axes.
void prefetch_large_operands(te::Schedule& schedule, const fusion::ComputeDag& dag,
                             const std::vector<fusion::SharedAxis>& shared, int64_t tile_length,
                             const Target& target);

}  // namespace cinter::lower
