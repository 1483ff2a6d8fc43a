#pragma once

#include "cinter/model.h"
#include "graph/program.h"

namespace cinter::cli {

/// Values for the inputs that `given` lacks, the same on every call. Their sizes agree with the
/// given tensors and with the program's guards, indices are in range, and masks are ones.
/// With `is_stand_in`, the program has only the ports of the real one, so any integer input is
/// treated as a possible index.
[[nodiscard]] NamedTensors random_inputs(const Program& program, const NamedTensors& given,
                                         bool is_stand_in);

}  // namespace cinter::cli
