#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// dot(softmax(f(dot(q, k), mask)), v)  =>  fusion(q, k, v, ...), which a CPU runs as flash
/// attention.
///
/// The group takes in the views, casts and scales of its keys and values, so that it reads a cache
/// where that lies. It takes in the ops of a mask too, as far back as what varies only by row or
/// only by key, so that no mask is stored. Requires that nothing else reads the scores or the
/// weights. Changes rounding.
[[nodiscard]] Program group_attention(const Program& program, const Target& target);

}  // namespace cinter::passes
