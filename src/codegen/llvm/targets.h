#pragma once

#include <string>

#include "base/target.h"

namespace cinter::llvm_backend {

/// The CPU that this process runs on.
[[nodiscard]] Target host_target();

/// An x86-64 or AArch64 CPU by LLVM's name for it, or "native". Its code uses no instruction set
/// but those of `kInstructionSets` that the result's features list.
[[nodiscard]] Target exported_target(const std::string& cpu);

}  // namespace cinter::llvm_backend
