#pragma once

#include "fusion/shared_axes.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// Schedules a fusion as tiles of its shared axes, each of which the threads of a block share.
void schedule_blocks(te::Schedule& schedule, const fusion::ComputeDag& dag,
                     const std::vector<fusion::SharedAxis>& shared, const Target& target);

}  // namespace cinter::lower
