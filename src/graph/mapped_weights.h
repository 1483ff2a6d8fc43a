#pragma once

#include "graph/program.h"

namespace cinter {

/// `program`, with a copy of each weight that lies in a file.
[[nodiscard]] Program apart_from_its_files(Program program);

}  // namespace cinter
