#pragma once

#include <span>
#include <string_view>

#include "cinter/tensor.h"

namespace cinter {

/// The name of the custom call.
inline constexpr std::string_view kSuppress = "suppress";

/// The greedy part of non-maximum suppression: (boxes, scores, passes, candidates, overlap) gives
/// i64[images, classes, limit], the boxes that are kept and then -1.
///
/// `boxes` is floats of [images, n, 4], the low corner and then the high one. `scores` is floats of
/// [images, classes, n], and `passes` is as many bools. Of the boxes that pass in a class, the best
/// `candidates` are visited by falling score. One is kept if its IoU with every box kept before it
/// is at most `overlap`.
void suppress(std::span<const Tensor> operands, std::span<const Tensor> results);

}  // namespace cinter
