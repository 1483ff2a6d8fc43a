#pragma once

#include <span>

#include "graph/program.h"

namespace cinter::check {

/// What to expect of `fused`, the result of the group `body`, which has no symbols.
///
/// That is `unfused`, except in attention. Op by op, a NaN or an infinity among the keys and values
/// reaches even the rows that a mask hides it from, as 0 * NaN. Flash attention may skip it. Such a
/// row must then be what it would be with zeros in their place.
[[nodiscard]] Tensor without_masked_keys(const Program& body, std::span<const Tensor> operands,
                                         const Tensor& fused, const Tensor& unfused);

}  // namespace cinter::check
