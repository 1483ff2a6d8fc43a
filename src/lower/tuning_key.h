#pragma once

#include <string>

#include "base/choices.h"
#include "graph/program.h"

namespace cinter::lower {

/// Stands for a fusion's body in a tuning file. Users store these, so version 1 of that format
/// fixes how they are made: FNV-1a of the body's anonymous text, with panels unpacked by views.
[[nodiscard]] std::string tuning_key(const Program& group);

/// Those of its key. A group that has none takes those of a matmul of its own, so that what was
/// measured still holds where a later release fuses that matmul with more.
[[nodiscard]] Choices tuned_choices(const Program& group, const Tuning& tuning);

}  // namespace cinter::lower
