#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

inline constexpr const char* kWinograd = "winograd";  ///< The name of the pass.

/// conv(x, w)  =>  Aᵀ [(Bᵀ x B) · (G w Gᵀ)] A, for a dense 3x3 convolution in f32 with a stride of
/// 1, where that is expected to be faster. A patch of 4x4 results then takes 36 products for each
/// pair of channels, and not 144. With few places, weights that are four times as large cost more
/// than that saves, and patches of 4x2 or 2x2 are used. A w that is no constant, as in training, is
/// transformed in each run, which only a large batch or image repays.
///
/// A patch whose inputs hold a NaN, an infinity or a pixel that dwarfs another takes the direct
/// sum, so such a value reaches only the results whose windows hold it. Changes rounding.
[[nodiscard]] Program use_winograd(const Program& program, const Target& target);

}  // namespace cinter::passes
