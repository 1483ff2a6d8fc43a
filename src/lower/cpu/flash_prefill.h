#pragma once

#include "lower/attention_formulas.h"

namespace cinter::lower {

/// The rows of one register tile.
[[nodiscard]] int64_t prefill_rows(const Target& target);

/// Flash attention for many rows. It has no task where `is_wanted` is 0.
[[nodiscard]] loop::Block flash_prefill(const AttentionFormulas& a, const Dim& is_wanted,
                                        const Target& target);

}  // namespace cinter::lower
