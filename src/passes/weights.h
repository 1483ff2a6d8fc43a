#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// (conv(x, w) + b) * s  =>  conv(x, w * s) + b * s, for constant w and b and a finite constant s
/// that varies only by channel, as an inference batch norm has. The bias is optional.
/// Requires that nothing else reads the convolution. Changes rounding.
[[nodiscard]] Program fold_scale_into_convolution(const Program& program);

/// Moves what `split_off_weights` would out of each branch and loop, where it can't reach it. The
/// results come back in as further operands. What could fail stays, since a run may never get
/// there.
[[nodiscard]] Program hoist_weights(const Program& program);

struct Phases {
  Program prepare;  ///< No inputs.
  Program main;     ///< Its last inputs are the outputs of `prepare`.
};

/// Moves arithmetic and transposes on constants alone into a program that runs once. Other views of
/// its results, such as the broadcast of a bias, stay where they are free. So does the elementwise
/// arithmetic on what has been materialized.
[[nodiscard]] Phases split_off_weights(const Program& program);

}  // namespace cinter::passes
