#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// conv(x, padding)  =>  conv(pad(x)), for convolutions that run on register tiles, and for wide
/// windows along rows. The innermost loop then tests nothing. Costs a copy of the input, unless
/// `pad_in_place` saves it.
[[nodiscard]] Program pad_before_convolutions(const Program& program);

}  // namespace cinter::passes
