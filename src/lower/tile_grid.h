#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "lower/formulas.h"
#include "lower/sharing.h"
#include "lower/step_schedule.h"

namespace cinter::lower {

/// A slice may leave nothing of a step to be read, and a schedule then has no stage for it.
[[nodiscard]] bool computes(const te::Schedule& schedule, const Step& step);

/// Cuts the shared axes of a group into parallel tiles: a CPU's tasks, or a GPU's blocks. What
/// derives from it chooses their sizes, and schedules the steps inside.
class TileGrid {
 protected:
  /// Binds the outputs.
  TileGrid(te::Schedule& schedule, const Formulas& formulas, const std::vector<SharedAxis>& shared,
           const Target& target);

  te::Stage& stage(const Step& step) { return schedule_[step.tensor]; }
  [[nodiscard]] bool is_used(const Step& step) const { return computes(schedule_, step); }
  /// The position among the shared axes, or -1.
  [[nodiscard]] int shared_as(const Step& step, const std::optional<Symbol>& axis) const;
  /// Adds the axes of `step` that tiles cut to `tile`.
  [[nodiscard]] Tile tile_of(const Step& step, Tile tile = {}) const;

  /// About how many points the shared axes have.
  [[nodiscard]] int64_t points() const;
  /// Gives the shared ones among `axes` of `step` a size each, the last first, so that they span
  /// about `budget` points, unless they have one. It returns the points that they do span.
  int64_t spend(const Step& step, const std::vector<Symbol>& axes, int64_t budget);

  /// Makes the loops over tiles parallel, with the shared axes in `last` innermost. Gives the
  /// innermost, if there is any.
  std::optional<Symbol> cut(const std::vector<int>& last);
  void attach_all(const std::optional<Symbol>& loop);

  te::Schedule& schedule_;
  const Formulas& formulas_;
  const std::vector<SharedAxis>& shared_;
  const Target& target_;
  te::Stage* tiles_ = nullptr;
  std::vector<int64_t> sizes_;   ///< Of a tile, along each shared axis.
  std::map<int, Symbol> inner_;  ///< The loop within a tile, along each.

 private:
  std::set<int> sized_;
};

}  // namespace cinter::lower
