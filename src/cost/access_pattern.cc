#include "cost/access_pattern.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "base/dim_bounds.h"
#include "base/overloaded.h"
#include "loop/shuffles.h"

namespace cinter::cost {
namespace {

/// Where the formula touches memory, or tests or uses an index.
struct Touches {
  std::vector<Dim> loads;
  std::vector<Dim> indices;
  Dim store;
};

Touches touches_of(const te::Stage& stage) {
  Touches touches;
  visit(loop::usual_path(nest_of(stage).body), [&](const loop::Expr& expr) {
    match(
        expr.form(),
        [&](const loop::Load& e) {
          touches.loads.push_back(flatten(e.indices, e.buffer->type.shape));
        },
        [&](const loop::IndexValue& e) { touches.indices.push_back(e.index); },
        [&](const loop::NonNegative& e) { touches.indices.push_back(e.index); },
        [](const auto&) {});
  });
  const auto& binding = nest_of(stage).binding;
  touches.store = binding
                      ? binding->position
                      : flatten(as_indices(nest_of(stage).axes), extents_of(nest_of(stage).axes));
  return touches;
}

/// Whether each position carries on from the end of `inner` into the next step of `outer`.
bool continues(const Touches& touches, const Symbol& outer, const Symbol& inner) {
  const auto in = [&](const Dim& position) {
    const std::optional<Dim> step = stride_in(position, inner);
    return step && stride_in(position, outer) == *step * inner.extent();
  };
  return in(touches.store) && std::ranges::all_of(touches.loads, in) &&
         std::ranges::all_of(touches.indices, in);
}

/// Those of a whole vector. A tail of open length would take an instruction for each lane.
std::optional<loop::Runs> runs_along(const Dim& position, const Run& run, const Tile& tile,
                                     int lanes) {
  const Symbol& axis = run.back();
  if (!axis.extent().is_constant() || !provably_le(lanes, extent_of({axis}, tile)))
    return std::nullopt;
  const Symbol vector = Symbol::index("vector", floor_div(axis.extent(), lanes));
  return loop::runs_in(position, axis, vector * lanes, lanes);
}

}  // namespace

std::optional<Dim> lane_stride(const Dim& position, const Symbol& axis, int lanes) {
  if (std::optional<Dim> stride = stride_in(position, axis)) return stride;
  const Symbol vector = Symbol::index("vector", floor_div(axis.extent(), lanes));
  const Symbol lane = Symbol::index("lane", lanes);
  return stride_in(substitute(position, {{axis, vector * lanes + lane}}), lane);
}

bool slides(const Dim& position, const Symbol& axis, const std::vector<Symbol>& taps) {
  const std::optional<Dim> step = stride_in(position, axis);
  return step && step != Dim(0) && std::ranges::any_of(taps, [&](const Symbol& tap) {
           const Dim pitch = stride_in(position, tap).value_or(0);
           const std::optional<Dim> stride = divide_exactly(*step, pitch);
           const std::optional<Dim> dilation = divide_exactly(pitch, *step);
           constexpr int64_t kWidestDilation = 4;  // Neighbours further apart share few loads.
           return (stride && provably_le(1, *stride) && provably_le(*stride + 1, tap.extent())) ||
                  (dilation && provably_le(2, *dilation) &&
                   provably_le(*dilation, kWidestDilation) &&
                   !provably_le(axis.extent(), *dilation));
         });
}

Dim extent_of(const Run& run, const Tile& tile) {
  Dim extent = 1;
  for (const Symbol& axis : run)
    extent *= tile.contains(axis) ? min(axis.extent(), tile.at(axis)) : axis.extent();
  return extent;
}

int natural_lanes(const te::Stage& stage, const Target& target) {
  int lanes = std::min(target.lanes(nest_of(stage).tensor->type.dtype), target.lanes(DType::kF32));
  for (const loop::Load& read : nest_of(stage).reads) {
    if (is_float(read.buffer->type.dtype))
      lanes = std::min(lanes, target.lanes(read.buffer->type.dtype));
  }
  return lanes;
}

AccessPattern access_pattern_of(const te::Stage& stage, const Tile& tile, const Target& target) {
  const Touches touches = touches_of(stage);
  AccessPattern pattern;
  int spatial_runs = 0;
  for (const std::vector<Symbol>* axes : {&nest_of(stage).axes, &nest_of(stage).reduction.axes}) {
    spatial_runs = static_cast<int>(pattern.runs.size());
    for (std::size_t i = 0; i < axes->size(); ++i) {
      const Symbol& axis = (*axes)[i];
      const bool joins = i > 0 && !tile.contains(axis) && extent_of({(*axes)[i - 1]}, tile) != 1 &&
                         continues(touches, (*axes)[i - 1], axis);
      (joins ? pattern.runs.back() : pattern.runs.emplace_back()).push_back(axis);
    }
  }

  const int lanes = natural_lanes(stage, target);
  const auto& tuple = nest_of(stage).reduction.tuple;
  const auto cost =
      static_cast<double>(loop::cost_of(nest_of(stage).body) + (tuple ? tuple->cost : 1));
  const auto depth =
      static_cast<double>(estimate(product(extents_of(nest_of(stage).reduction.axes))));
  // The run along which a load is contiguous, if lanes along another would have it transposed.
  const auto run_across = [&](const Dim& position, int along) {
    const std::optional<Dim> stride = lane_stride(position, pattern.runs[along].back(), lanes);
    if (!nest_of(stage).reduction.axes.empty() || stride == Dim(0) || stride == Dim(1)) return -1;
    for (int i = 0; i < spatial_runs; ++i) {
      if (estimate(extent_of(pattern.runs[i], tile)) > 1 &&
          stride_in(position, pattern.runs[i].back()) == Dim(1))
        return i;
    }
    return -1;
  };
  const auto run_between = [&](int along) {
    constexpr int64_t kMostInterleaved = 4;
    const int last = spatial_runs - 1;
    if (target.gpu || !nest_of(stage).reduction.axes.empty() || along >= last) return -1;
    const Dim extent = extent_of(pattern.runs[last], {});
    const bool interleaves = extent.is_constant() && extent.value() <= kMostInterleaved &&
                             extent_of(pattern.runs[last], tile) == extent &&
                             stride_in(touches.store, pattern.runs[last].back()) == Dim(1) &&
                             stride_in(touches.store, pattern.runs[along].back()) == extent;
    return interleaves ? last : -1;
  };
  double least = cost + 1;  // For each evaluation, with no vectors.
  for (int i = 0; i < std::ssize(pattern.runs); ++i) {
    const auto extent = static_cast<double>(estimate(extent_of(pattern.runs[i], tile)));
    if (extent <= 1) continue;
    const auto penalty = [&](const Dim& position) {
      const std::optional<Dim> stride = lane_stride(position, pattern.runs[i].back(), lanes);
      if (const auto runs = stride || target.gpu
                                ? std::nullopt
                                : runs_along(position, pattern.runs[i], tile, lanes))
        return static_cast<double>(runs->runs.size());
      return !stride ? 4.0 * lanes : *stride == 0 || *stride == 1 ? 0.0 : lanes;
    };
    // An open axis may be a batch of one. Lanes along it are a risk, which only contiguity repays.
    const auto is_contiguous = [&](const Dim& position) {
      return lane_stride(position, pattern.runs[i].back(), lanes) == Dim(1);
    };
    if (!target.gpu && i + 1 < spatial_runs && !extent_of(pattern.runs[i], tile).is_constant() &&
        run_between(i) < 0 && !is_contiguous(touches.store) &&
        std::ranges::none_of(touches.loads, is_contiguous))
      continue;
    double storing = run_between(i) >= 0 ? 1 : penalty(touches.store);
    if (storing > lanes && !target.gpu &&
        loop::shuffle_in(touches.store, pattern.runs[i].back(), lanes))
      storing = 1;
    double total = cost + (i < spatial_runs ? 2 * storing / std::max(depth, 1.0) : 0);
    for (const Dim& position : touches.loads) {
      const double strided = penalty(position);
      if (strided > lanes && loop::repeats_in(position, pattern.runs[i].back(), lanes)) continue;
      total += run_across(position, i) >= 0 ? lanes : strided;
    }
    total /= std::min<double>(extent, lanes);
    const double to_combine_lanes =
        tuple ? std::bit_width(2U * lanes) * static_cast<double>(tuple->cost) : lanes;
    if (i >= spatial_runs) total += to_combine_lanes / std::max(depth, 1.0);
    if (total <= least) std::tie(least, pattern.lanes) = std::pair(total, i);
  }

  if (pattern.lanes < 0) return pattern;
  pattern.interleaved = run_between(pattern.lanes);
  const Symbol& along = pattern.runs[pattern.lanes].back();
  for (const Dim& position : touches.loads) {
    const int across = pattern.interleaved < 0 ? run_across(position, pattern.lanes) : -1;
    pattern.across = std::max(pattern.across, across);
    const std::optional<Dim> stride = lane_stride(position, along, lanes);
    const bool is_dense = stride && provably_le(-1, *stride) && provably_le(*stride, 3);
    pattern.gathers |= !is_dense && across < 0 && !loop::repeats_in(position, along, lanes);
    if (is_dense && pattern.lanes > 0 && pattern.lanes < spatial_runs &&
        slides(position, pattern.runs[pattern.lanes - 1].back(), nest_of(stage).reduction.axes))
      pattern.sliding = pattern.lanes - 1;
  }
  return pattern;
}

}  // namespace cinter::cost
