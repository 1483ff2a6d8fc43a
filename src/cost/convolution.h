#pragma once

#include <cstdint>
#include <optional>

#include "base/target.h"
#include "cinter/shape.h"

namespace cinter::cost {

/// The results that Winograd's transforms compute together.
struct Patch {
  int height;
  int width;
};

/// The fastest patch for a dense 3x3 convolution of f32, or none if the sum by the instruction
/// `direct` is faster. `result` is [n, height, width, channels]. An open batch may be one image or
/// many, and gets what is never far behind the best. Weights that are not fixed cost a transform in
/// each run.
[[nodiscard]] std::optional<Patch> choose_winograd_patch(const Shape& result,
                                                         int64_t input_channels,
                                                         bool has_fixed_weights,
                                                         const MmaInstruction& direct,
                                                         const Target& target);

/// As `passes/taps.h` describes them.
enum class TapForm : std::uint8_t { kDirect, kOneMatmulForEach, kOneMatmulForAll };

/// The fastest for a dense convolution of f32. `share_inside` of its terms meet no padding.
[[nodiscard]] TapForm choose_tap_form(const Shape& result, const Dim& input_channels, int64_t taps,
                                      double share_inside, const Target& target);

}  // namespace cinter::cost
