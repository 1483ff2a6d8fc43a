#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace cinter::llvm_backend {

/// The 32 bytes of BLAKE3, which LLVM has in vector code.
[[nodiscard]] std::string digest(std::span<const std::byte> bytes);

}  // namespace cinter::llvm_backend
