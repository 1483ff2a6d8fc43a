#pragma once

#include <vector>

#include "lower/loops.h"
#include "lower/stage_schedule.h"

/// Schedules of one stage over the threads of a GPU's block.
namespace cinter::lower {

inline constexpr int64_t kThreadsInBlock = 256;
/// A row that its threads cover in this many turns is unrolled, and can then stay in registers.
inline constexpr int64_t kMostUnrolledIterations = 8;

[[nodiscard]] inline loop::Block each_thread(const Body& body) {
  return threads(kThreadsInBlock, kThreadsInBlock, body);
}

/// How a block's threads lie over a tile. Stages with one layout meet each element on one thread,
/// which can then keep it in a register.
struct ThreadLayout {
  int64_t along = kThreadsInBlock;  ///< The most threads along the contiguous axis.
  int64_t lanes = 4;                ///< The neighbouring elements that each takes at once.
};

/// Spreads the elements of a tile over the threads, with neighbours on the axis `along`, or else on
/// the grain's. Where that leaves threads idle in a long reduction, they share the terms, and
/// further stages combine their results in a fixed order. Gives those stages.
std::vector<te::Tensor> spread_over_threads(te::Schedule& schedule, te::Stage& stage,
                                            const Tile& tile, ThreadLayout layout,
                                            const Target& target,
                                            const std::optional<Symbol>& along = std::nullopt);

/// The last of `axes` along which something that `expr` loads is contiguous, if there is one.
[[nodiscard]] std::optional<Symbol> contiguous_axis(const loop::Expr& expr,
                                                    const std::vector<Symbol>& axes);

}  // namespace cinter::lower
