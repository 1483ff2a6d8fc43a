#pragma once

#include <string>

#include "fusion/attention.h"
#include "lower/kernel.h"

/// Flash attention. A row's result is a reduction of tuples (top, total, sums) over its keys, where
/// `top` is the greatest score, `total` sums `exp(score - top)`, and `sums` sums the values under
/// those weights. Two tuples combine as
///
///     top   = max(top_a, top_b)
///     total = total_a * exp(top_a - top) + total_b * exp(top_b - top),  and likewise for sums
///
/// and the result is `sums / total`. So the keys can be taken a block at a time, and by several
/// threads, and no whole row of scores is ever held. A block that the mask discards is skipped.
///
/// One kernel serves many rows, as a prompt has, and another serves few, as in decoding. Where the
/// count is open, the plan launches both, and one has no task.
namespace cinter::lower {

[[nodiscard]] GroupKernels lower_attention(const Program& group, const fusion::Attention& attention,
                                           const Target& target, const std::string& name,
                                           const fusion::Views& views);

}  // namespace cinter::lower
