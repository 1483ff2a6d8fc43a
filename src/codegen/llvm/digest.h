#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace cinter::llvm_backend {

/// The 32 bytes of BLAKE3, which LLVM has in vector code.
[[nodiscard]] std::string digest(std::span<const std::byte> bytes);

/// The 16 bytes of XXH3, which is several times as fast, but no proof against forgery.
[[nodiscard]] std::string checksum(std::span<const std::byte> bytes);

}  // namespace cinter::llvm_backend
