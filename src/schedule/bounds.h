#pragma once

#include <map>
#include <vector>

#include "schedule/cursor.h"

namespace cinter::te {

/// The stages of a schedule, producers before consumers.
using Nests = std::vector<const Nest*>;

/// Refuses a schedule whose loops or attachments can't be honoured.
void validate(const Nests& stages);

/// For each stage that is computed inside `loop` of the cursor's stage, the box of it that one
/// iteration reads. The cursor has just entered that loop.
[[nodiscard]] std::map<const Nest*, Box> infer_bounds(const Nests& stages, const Cursor& cursor,
                                                      const Symbol& loop);

}  // namespace cinter::te
