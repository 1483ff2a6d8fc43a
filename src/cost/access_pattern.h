#pragma once

#include <map>
#include <vector>

#include "base/target.h"
#include "schedule/nest.h"

/// Chooses the axis along which a stage is vectorised, by the instructions that each would take. A
/// load that is contiguous along it is one instruction, and any other is one for each lane. So
/// `y[i] = sum over j of x[i, j]` takes `j`, unless that is so short that combining the lanes costs
/// more.
namespace cinter::cost {

/// The extent of one tile along each axis of a stage that is not computed whole.
using Tile = std::map<Symbol, int64_t>;

/// Neighbouring axes that memory lets run as one loop, outermost first.
using Run = std::vector<Symbol>;

/// How a stage's axes lie in the memory that it reads and writes.
struct AccessPattern {
  std::vector<Run> runs;  ///< Every axis, those that reduce last.
  int lanes = -1;         ///< The run that is cheapest to vectorise, or -1 if none is worth it.
  int across = -1;  ///< A run that is contiguous in an operand that `lanes` strides over, or -1.
  /// A short run whose elements lie between the lanes in the result, as a pixel's colours do, or
  /// -1.
  int interleaved = -1;
  /// A run along which a window slides, so that neighbours read the same operands, or -1.
  int sliding = -1;
  bool gathers = false;  ///< Some load takes an instruction for each lane.
};

/// `stage` has its binding, and no other part of its schedule yet.
[[nodiscard]] AccessPattern access_pattern_of(const te::Stage& stage, const Tile& tile,
                                              const Target& target);

/// The stride of `position` along `axis`, taken as 1 where it only jumps between vectors, as it
/// does from one panel of packed weights to the next.
[[nodiscard]] std::optional<Dim> lane_stride(const Dim& position, const Symbol& axis, int lanes);

/// Whether a step along `axis` moves `position` by less than the `taps` of a window span.
[[nodiscard]] bool slides(const Dim& position, const Symbol& axis, const std::vector<Symbol>& taps);

[[nodiscard]] Dim extent_of(const Run& run, const Tile& tile);

/// Lanes in a register, for the widest dtype that the formula loads or stores.
[[nodiscard]] int natural_lanes(const te::Stage& stage, const Target& target);

}  // namespace cinter::cost
