#pragma once

#include "base/target.h"
#include "graph/program.h"

/// Rewrites that take a convolution's taps apart.
namespace cinter::passes {

/// conv(x, w)  =>  conv(x, slice(w)), without the taps that only ever meet padding. A 3x3 window
/// dilated by 24, on an image of 21x21, is its centre. A weight that is dropped and is not finite
/// still makes its filter NaN.
[[nodiscard]] Program drop_taps_in_padding(const Program& program);

/// Two forms for a convolution of f32 with constant weights and no stride, where the cost model
/// expects one to pay. Both change rounding.
///
/// conv(x, w)  =>  the sum over taps of pad(pointwise(slice(x), w[tap])), where each covers only
/// the results for which its tap lies in the image. On 21x21, a 3x3 window dilated by 12 has 38% of
/// its terms there.
///
/// conv(x, w)  =>  the sum over taps of slice(pointwise(x, all of w)), which is known as kn2row.
/// Three filters fill a fifth of a vector, and the nine taps of each together nearly fill two.
[[nodiscard]] Program split_taps(const Program& program, const Target& target);

}  // namespace cinter::passes
