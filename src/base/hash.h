#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

/// XXH3, which guards against accidental collisions, and is no proof against forgery.
namespace cinter {

/// To hash several pieces, give each the hash of those before it as its `seed`.
[[nodiscard]] std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed = 0);

/// With 128 bits, where a collision would give a wrong result.
[[nodiscard]] std::array<std::uint64_t, 2> checksum(std::span<const std::byte> bytes);

}  // namespace cinter
