#pragma once

#include <vector>

#include "fusion/compute_dag.h"
#include "fusion/shared_axes.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// As `schedule_tiles`, for a group whose work lies in `matmuls`, which are on register tiles.
void schedule_around_matmuls(const std::vector<const fusion::Stage*>& matmuls,
                             te::Schedule& schedule, const fusion::ComputeDag& dag,
                             const std::vector<fusion::SharedAxis>& shared, const Target& target,
                             const Choices& choices);

}  // namespace cinter::lower
