#pragma once

#include <string>

#include "lower/kernel.h"

namespace cinter::lower {

/// The kernels of a scan of `type`. Their buffers are its operand, any temporary, and its result.
[[nodiscard]] GroupKernels lower_scan(const op::Scan& o, const Type& type, const Target& target,
                                      const std::string& name);

}  // namespace cinter::lower
