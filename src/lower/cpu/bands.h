#pragma once

#include <string>

#include "cost/bands.h"
#include "lower/kernel.h"

namespace cinter::lower {

/// One kernel, whose tasks each take a band of one image through all the links of `plan`.
[[nodiscard]] Kernel lower_bands(const Program& group, const cost::BandPlan& plan,
                                 const Target& target, std::string name,
                                 const fusion::Views& views);

}  // namespace cinter::lower
