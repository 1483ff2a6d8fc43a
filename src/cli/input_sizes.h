#pragma once

#include "cinter/model.h"
#include "graph/program.h"

namespace cinter::cli {

/// A value for each symbol in the shapes of the inputs. Those that `given` leaves open start as 1
/// for a batch and as 128 otherwise, and move as little as the guards demand. If the search finds
/// none, the error names the flags that set sizes.
[[nodiscard]] Bindings choose_sizes(const Program& program, const NamedTensors& given);

}  // namespace cinter::cli
