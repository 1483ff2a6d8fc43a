#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace cinter {

/// Tuned overrides for the schedule of one CPU kernel. 0 means the compiler's own choice.
struct Choices {
  enum Switch : std::uint8_t { kAsPlanned, kOff, kOn };

  // `cost::MatmulConfig` says what these are.
  std::int64_t tile_rows = 0;
  std::int64_t block_rows = 0;
  std::int64_t prefetch = kAsPlanned;
  std::int64_t tile_size = 0;  ///< The elements in a tile of any op but a matmul.
  std::int64_t tile_panels = 0;
  std::int64_t block_panels = 0;
  std::int64_t unroll = 0;
  std::int64_t prefetch_rows = kAsPlanned;
  std::int64_t rows_first = kAsPlanned;
  std::int64_t k_blocks_outermost = kAsPlanned;
  std::int64_t band_rows = 0;  ///< Of the last image, where a kernel runs in bands.

  friend bool operator==(const Choices&, const Choices&) = default;
};

/// A choice, as the tuning file names it.
struct ChoiceField {
  const char* name;
  std::int64_t Choices::* member;
  std::int64_t most;
};

inline constexpr auto kChoiceFields = std::to_array<ChoiceField>({
    {"tile_rows", &Choices::tile_rows, 16},
    {"block_rows", &Choices::block_rows, 4096},
    {"prefetch", &Choices::prefetch, Choices::kOn},
    {"tile_size", &Choices::tile_size, 1 << 16},
    {"tile_panels", &Choices::tile_panels, 4},
    {"block_panels", &Choices::block_panels, 8},
    {"unroll", &Choices::unroll, 8},
    {"prefetch_rows", &Choices::prefetch_rows, Choices::kOn},
    {"rows_first", &Choices::rows_first, Choices::kOn},
    {"k_blocks_outermost", &Choices::k_blocks_outermost, Choices::kOn},
    {"band_rows", &Choices::band_rows, 256},
});

/// By the keys of the kernels.
using Tuning = std::map<std::string, Choices>;

}  // namespace cinter
