#pragma once

#include "base/dim.h"
#include "driver/group_map.h"

namespace cinter::report {

/// A lower bound on some work, not counting what its schedule recomputes or pads.
struct Cost {
  /// Two for each multiply-add of a matmul or convolution. One for each float that an elementwise
  /// op makes, or that a reduction takes in. Zero for a custom call, whose work is unknown.
  double flops = 0;
  /// Each result once, and each operand once or as far as gathers and slices reach into it.
  double bytes = 0;
};

/// Of running `group` once.
[[nodiscard]] Cost cost_of(const GroupInfo& group, const Bindings& sizes);
/// Of running all of `program` as one kernel. It does not look into control flow.
[[nodiscard]] Cost cost_of(const Program& program, const Bindings& bindings);

}  // namespace cinter::report
