#pragma once

#include <string>

#include "fusion/block_matmul.h"
#include "lower/kernel.h"

namespace cinter::lower {

/// One kernel streams the weights past a row or two. Another serves more rows, in register tiles.
/// Where their count is open, the plan launches both, and one has no task.
[[nodiscard]] GroupKernels lower_block_matmul(const Program& group,
                                              const fusion::BlockMatmul& matmul,
                                              const Target& target, const std::string& name,
                                              const fusion::Views& views);

}  // namespace cinter::lower
