#include "codegen/llvm/digest.h"

#include <cstdint>

#include <llvm-c/blake3.h>

namespace cinter::llvm_backend {

std::string digest(std::span<const std::byte> bytes) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  llvm_blake3_hasher_update(&hasher, bytes.data(), bytes.size());
  std::string sum(LLVM_BLAKE3_OUT_LEN, '\0');
  llvm_blake3_hasher_finalize(&hasher, reinterpret_cast<std::uint8_t*>(sum.data()), sum.size());
  return sum;
}

}  // namespace cinter::llvm_backend
