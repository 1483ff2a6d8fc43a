#pragma once

#include <string>

#include "lower/attention_formulas.h"

/// A GPU's kernels for lower/attention.h. Each adds them to `formulas`, with tasks only where
/// `is_wanted` is 1.
namespace cinter::lower {

/// Up to here, a block's tile of rows would be mostly empty.
inline constexpr int64_t kFewRowsOnAGpu = 4;

void add_gpu_prefill(const AttentionFormulas& a, const Dim& is_wanted, const DeviceInfo& device,
                     const std::string& name, GroupFormulas& formulas);
void add_gpu_decoding(const AttentionFormulas& a, const Dim& is_wanted, const std::string& name,
                      GroupFormulas& formulas);

}  // namespace cinter::lower
