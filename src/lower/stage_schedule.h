#pragma once

#include <map>
#include <vector>

#include "base/target.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// The extent of one tile along each axis of a stage that is not computed whole.
using Tile = std::map<Symbol, int64_t>;

/// Neighbouring axes that memory lets run as one loop, outermost first.
using Run = std::vector<Symbol>;

/// How a stage's axes lie in the memory that it reads and writes.
struct AccessPattern {
  std::vector<Run> runs;  ///< Every axis, those that reduce last.
  int lanes = -1;         ///< The run that is cheapest to vectorise, or -1 if none is worth it.
  int across = -1;  ///< A run that is contiguous in an operand that `lanes` strides over, or -1.
};

/// `stage` has its binding, and no other part of its schedule yet.
[[nodiscard]] AccessPattern access_pattern_of(const te::Stage& stage, const Tile& tile,
                                              const Target& target);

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
