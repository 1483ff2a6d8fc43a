#pragma once

#include "cinter/builder.h"

namespace cinter::passes {

/// The terms of a sum that share a scale, in weights and in activations.
inline constexpr int64_t kPrecisionBlock = 32;

/// What `weights` stand for once they are stored as codes of 4 or 8 `bits`, with a bf16 scale for
/// each block of a row. `kPrecisionBlock` divides the rows.
///
/// With 4 bits, a block's largest weight takes the code -8, or one nearby, whichever leaves the
/// least error once the scale is fitted to the codes. That needs no calibration.
[[nodiscard]] Value quantized_by_blocks(Value weights, int bits);

}  // namespace cinter::passes
