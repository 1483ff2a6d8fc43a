#pragma once

#include "loop/function.h"

namespace cinter::loop {

/// Loop unswitching, for a register tile that reads padding. The loads of a row of taps all test
/// whether that row lies in the image, so one branch around them does as well:
///
///     unrolled j: sum[j] += (y >= 0 && x + j >= 0 ? image[y, x + j] : 0) * w
///
/// becomes
///
///     if y >= 0: unrolled j: sum[j] += (x + j >= 0 ? image[y, x + j] : 0) * w
///     else:      unrolled j: sum[j] += 0 * w
void unswitch_padding(Block& block);

}  // namespace cinter::loop
