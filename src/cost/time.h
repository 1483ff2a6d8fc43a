#pragma once

#include "base/target.h"
#include "graph/program.h"

/// Estimates the time of a CPU kernel, as a roofline does: from the instructions that its stages
/// issue, and the bytes that its arguments move.
///
/// With AVX2, a matmul of 128 x 768 x 768 issues 9.4 million FMAs. At two in a cycle that is 4.7
/// million cycles, beside which its 3 MB hardly count. With one row, the bytes are all that do.
namespace cinter::cost {

/// For a fusion's body, which has no symbolic size. It is for a core of about 3 GHz, whatever this
/// one is, so that a compilation never depends on a measurement.
[[nodiscard]] double estimate_seconds(const Program& group, const Target& target, int threads);

}  // namespace cinter::cost
