#pragma once

#include "base/dim_bounds.h"
#include "base/target.h"
#include "fusion/attention.h"

namespace cinter::cost {

/// Whether to take the keys block by block, rather than to hold whole rows of scores.
///
/// With nothing to skip, flash attention is 1.06 to 1.11 times as fast from 197 keys to 1,500, and
/// level at 128. Whole rows are the faster for a bias that lies in memory, by a third.
[[nodiscard]] inline bool suits_flash(const fusion::Attention& attention, const Target& target) {
  using enum fusion::Attention::Mask;
  constexpr int64_t kWidestHead = 512;  // The kernels unroll over a head.
  constexpr int64_t kShortRow = 128;
  constexpr int64_t kLongRow = 2048;
  const auto fits = [](int64_t size) { return size >= 1 && size <= kWidestHead; };
  if (!fits(attention.head_size) || !fits(attention.value_size) || attention.rows == 0 ||
      provably_le(attention.keys, kShortRow))
    return false;
  // A GPU's whole rows soon outgrow shared memory. Its flash kernel stages 16 rows at least.
  constexpr int64_t kBytesForEachElement = 160;
  if (target.gpu) {
    return std::max(attention.head_size, attention.value_size) * kBytesForEachElement <=
           target.gpu->device.shared_bytes;
  }
  if (attention.dtype != DType::kF32) return false;
  return attention.mask != kMatrix || attention.rows == 1 ||
         (!provably_le(attention.keys, kLongRow) && attention.keys != attention.rows);
}

}  // namespace cinter::cost
