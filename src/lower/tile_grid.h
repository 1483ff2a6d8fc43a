#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "fusion/compute_dag.h"
#include "fusion/shared_axes.h"
#include "lower/stage_schedule.h"

namespace cinter::lower {

/// A slice may leave nothing of a stage to be read, and a schedule then has no stage for it.
[[nodiscard]] bool computes(const te::Schedule& schedule, const fusion::Stage& stage);

/// Cuts the shared axes of a group into parallel tiles: a CPU's tasks, or a GPU's blocks. What
/// derives from it chooses their sizes, and schedules the stages inside.
class TileGrid {
 protected:
  /// Binds the outputs.
  TileGrid(te::Schedule& schedule, const fusion::ComputeDag& dag,
           const std::vector<fusion::SharedAxis>& shared, const Target& target);

  te::Stage& loops_of(const fusion::Stage& stage) { return schedule_[stage.tensor]; }
  [[nodiscard]] bool is_used(const fusion::Stage& stage) const {
    return computes(schedule_, stage);
  }
  /// The position among the shared axes, or -1.
  [[nodiscard]] int shared_as(const fusion::Stage& stage, const std::optional<Symbol>& axis) const {
    return find_shared(shared_, stage, axis);
  }
  /// Adds the axes of `stage` that tiles cut to `tile`.
  [[nodiscard]] Tile tile_of(const fusion::Stage& stage, Tile tile = {}) const;

  /// About how many points the shared axes have.
  [[nodiscard]] int64_t points() const;
  /// Gives the shared ones among `axes` of `stage` a size each, the last first, so that they span
  /// about `budget` points, unless they have one. It returns the points that they do span.
  int64_t spend(const fusion::Stage& stage, const std::vector<Symbol>& axes, int64_t budget);

  /// Makes the loops over tiles parallel, with the shared axes in `last` innermost. Gives the
  /// innermost, if there is any.
  std::optional<Symbol> cut(const std::vector<int>& last);
  void attach_all(const std::optional<Symbol>& loop);

  te::Schedule& schedule_;
  const fusion::ComputeDag& dag_;
  const std::vector<fusion::SharedAxis>& shared_;
  const Target& target_;
  te::Stage* tiles_ = nullptr;
  std::vector<int64_t> sizes_;   ///< Of a tile, along each shared axis.
  std::map<int, Symbol> inner_;  ///< The loop within a tile, along each.

 private:
  std::set<int> sized_;
};

}  // namespace cinter::lower
