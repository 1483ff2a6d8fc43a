#pragma once

#include <algorithm>
#include <cstdint>

#include "base/target.h"

/// The tiles of a CPU kernel that has no matmul. Its schedule cuts them, and its estimate counts
/// them.
namespace cinter::cost {

/// Evaluations in a tile. A dozen values of that many floats stay in a first-level cache of 32 KiB.
inline constexpr int64_t kTileElements = 512;
/// Sixteen cache lines of floats, which is enough for the hardware to prefetch.
inline constexpr int64_t kTileColumns = 256;

/// The least width of a tile along the contiguous axis, where there are `points` to share out. It
/// leaves each core two tiles, but is never less than a cache line.
[[nodiscard]] inline int64_t tile_columns(int64_t points, const Target& target) {
  return std::clamp<int64_t>(points / (int64_t{2} * target.cores), 16, kTileColumns);
}

/// The neighbouring windows whose sums stay in registers, beside a row of their inputs.
[[nodiscard]] inline int64_t windows_at_once(const Target& target) {
  return target.vector_registers / 4;
}

}  // namespace cinter::cost
