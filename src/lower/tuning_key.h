#pragma once

#include <string>

#include "graph/program.h"

namespace cinter::lower {

/// Stands for a fusion's body in a tuning file. Users store these, so version 1 of that format
/// fixes how they are made: FNV-1a of the body's anonymous text, with panels unpacked by views.
[[nodiscard]] std::string tuning_key(const Program& group);

}  // namespace cinter::lower
