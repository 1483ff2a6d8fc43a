#pragma once

#include <map>
#include <vector>

#include "base/target.h"
#include "cost/access_pattern.h"
#include "schedule/nest.h"

namespace cinter::lower {

using cost::access_pattern_of;
using cost::AccessPattern;
using cost::Run;
using cost::Tile;

/// Splits the `reducing` loops, of which the last will have `lanes` lanes, and gives those that
/// should start a partial result. Three levels keep the rounding error of any sum that fits in
/// memory small.
std::vector<Symbol> block_sums(te::Stage& stage, std::vector<Symbol>& reducing, int64_t lanes);

/// Fuses the loops of a run, and gives the loop that results.
Symbol fuse_run(te::Stage& stage, const Run& run);

/// Schedules the loops of anything but a matmul on register tiles: vectorised along the grain,
/// transposed in blocks, and with long sums blocked. `loops` maps an axis to the loop that now
/// stands for it, where the caller has split it.
void schedule_stage(te::Stage& stage, const Tile& tile, const Target& target,
                    const std::map<Symbol, Symbol>& loops = {});

}  // namespace cinter::lower
