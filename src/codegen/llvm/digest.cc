#include "codegen/llvm/digest.h"

#include <cstdint>

#include <llvm-c/blake3.h>
#include <llvm/Support/xxhash.h>

namespace cinter::llvm_backend {

std::string digest(std::span<const std::byte> bytes) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  llvm_blake3_hasher_update(&hasher, bytes.data(), bytes.size());
  std::string sum(LLVM_BLAKE3_OUT_LEN, '\0');
  llvm_blake3_hasher_finalize(&hasher, reinterpret_cast<std::uint8_t*>(sum.data()), sum.size());
  return sum;
}

std::string checksum(std::span<const std::byte> bytes) {
  const llvm::XXH128_hash_t sum = llvm::xxh3_128bits(
      llvm::ArrayRef(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()));
  return {reinterpret_cast<const char*>(&sum), sizeof sum};
}

}  // namespace cinter::llvm_backend
