#pragma once

#include "cost/tiles.h"
#include "fusion/compute_dag.h"
#include "fusion/shared_axes.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// Evaluations in a tile. Its stages should find each other's results in the first-level cache, and
/// follow each other so closely that one's arithmetic hides another's waiting for memory.
[[nodiscard]] inline int64_t tile_size(const Choices& choices) {
  return choices.tile_size > 0 ? choices.tile_size : cost::kTileElements;
}

/// Schedules a group as parallel tiles of its shared axes. Each tile computes its part of every
/// stage, and keeps what is no output in the thread's scratch.
void schedule_tiles(te::Schedule& schedule, const fusion::ComputeDag& dag,
                    const std::vector<fusion::SharedAxis>& shared, const Target& target,
                    const Choices& choices);

}  // namespace cinter::lower
