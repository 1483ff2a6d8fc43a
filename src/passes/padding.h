#pragma once

#include "graph/program.h"

/// Rewrites of a convolution's padding.
namespace cinter::passes {

/// conv(x, w)  =>  conv(x, slice(w)), without the taps that only ever meet padding. A 3x3 window
/// dilated by 24, on an image of 21x21, is its centre. A weight that is dropped and is not finite
/// still makes its filter NaN.
[[nodiscard]] Program drop_taps_in_padding(const Program& program);

/// conv(x, padding)  =>  conv(pad(x)), for convolutions that run on register tiles, and for wide
/// windows along rows. The innermost loop then tests nothing. Costs a copy of the input, unless
/// `pad_in_place` saves it.
[[nodiscard]] Program pad_before_convolutions(const Program& program);

}  // namespace cinter::passes
