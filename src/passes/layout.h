#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// f(transpose(conv))  =>  transpose(f(conv)), for elementwise ops, pools, reductions, slices,
/// pads, gathers, concats and reshapes. The transpose then meets the one in front of the next
/// convolution, and `simplify` cancels the two, so a network stays channels-last from its first
/// layer to its last.
[[nodiscard]] Program keep_channels_last(const Program& program);

/// gather(x, [0, 0, 1, 1, ...])  =>  each place repeated by views, as enlarging an image does. No
/// index is then read or checked.
[[nodiscard]] Program repeat_by_views(const Program& program);

}  // namespace cinter::passes
