#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// Runs a matmul or a convolution of f32 on an instruction for bf16. An f32 is exactly the sum of
/// three bf16 parts, high, middle and low, and a product of two parts is exact in f32. So
///
///     dot(x, w)  =>  xh wh + (xh wm + xm wh + xh wl + xl wh + xm wm)
///
/// The three products that are left out are far below the rounding of the sum. A result that is not
/// finite takes the direct sum, since an infinity has no parts, and those of a huge value overflow.
///
/// Requires constant w, and an instruction that does six products in less time than FMAs do one.
/// Keeps w in ten bytes. Changes rounding, to an error no greater than that of the FMAs.
[[nodiscard]] Program split_floats(const Program& program, const Target& target);

}  // namespace cinter::passes
