#pragma once

#include <cstdint>
#include <memory>

namespace cinter {

/// One cache line. Every allocation and every slot of an arena is a multiple of it.
inline constexpr std::int64_t kAlignment = 64;

[[nodiscard]] constexpr std::int64_t in_whole_lines(std::int64_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// Uninitialised, aligned bytes. Large blocks use huge pages, which matmuls over weights need in
/// order to reach the machine's peak. Such a block starts `stagger` bytes, a multiple of the
/// alignment, into its first page. Running out of memory is an error that gives the size.
[[nodiscard]] std::shared_ptr<void> allocate(std::int64_t bytes, std::int64_t stagger = 0);

/// Gives the whole pages among some allocated bytes back to the system, and loses their contents.
/// The C library would keep those of a freed block that lies between others.
void release_pages(void* data, std::int64_t bytes);

}  // namespace cinter
