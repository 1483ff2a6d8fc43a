#pragma once

#include "base/target.h"
#include "cinter/shape.h"

namespace cinter::cost {

/// Whether six products of bf16 parts, as in `passes/split_floats.h`, are faster than one by the
/// instruction `direct`. The left operand has `elements`, and `weights` are [taps..., k, n].
[[nodiscard]] bool splitting_pays(const Dim& rows, const Dim& elements, const Shape& weights,
                                  const MmaInstruction& direct, const Target& target);

}  // namespace cinter::cost
