#pragma once

#include <string>

#include "lower/kernel.h"

namespace cinter::lower {

/// The two kernels of a group that is one scatter. The first copies the data to the result. The
/// second writes the updates there, and never reads the data, so it may run alone, in place.
[[nodiscard]] GroupKernels lower_scatter(const Program& group, const Target& target,
                                         const std::string& name);

}  // namespace cinter::lower
