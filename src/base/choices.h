#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace cinter {

/// Tuned overrides for the schedule of one CPU kernel. 0 means the compiler's own choice.
struct Choices {
  enum Prefetch : std::uint8_t { kAsPlanned, kOff, kOn };

  std::int64_t tile_rows = 0;   ///< The rows of a matmul's register tile.
  std::int64_t block_rows = 0;  ///< The rows that reuse one weight panel before the next (M block).
  std::int64_t prefetch = kAsPlanned;  ///< Of the next panel of weights.
  std::int64_t tile_size = 0;          ///< The elements in a tile of any other op.

  friend bool operator==(const Choices&, const Choices&) = default;
};

/// By the keys of the kernels.
using Tuning = std::map<std::string, Choices>;

}  // namespace cinter
