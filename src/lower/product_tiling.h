#pragma once

#include <vector>

#include "lower/formulas.h"
#include "lower/sharing.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// As `schedule_tiles`, for a group whose work lies in `products`, which are on register tiles.
void schedule_around(const std::vector<const Step*>& products, te::Schedule& schedule,
                     const Formulas& formulas, const std::vector<SharedAxis>& shared,
                     const Target& target, const Choices& choices);

}  // namespace cinter::lower
